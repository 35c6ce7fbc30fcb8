-- Rows that come out the same are left alone, so servers keep what they have worked out for them.
DELETE FROM targeting.contents WHERE id IN (SELECT id FROM staged WHERE kind = 'content' AND body IS NULL);

INSERT INTO targeting.contents
SELECT id, body - '{id,delete}'::text[] FROM staged WHERE kind = 'content' AND body IS NOT NULL
    ON CONFLICT (id) DO UPDATE SET body = excluded.body;

WITH drafts AS (
    SELECT id, body - 'uses' AS record, body -> 'uses' AS uses FROM staged WHERE kind = 'page'
    UNION ALL
    SELECT id, record, record -> 'contents' FROM targeting.pages
     WHERE id NOT IN (SELECT id FROM staged WHERE kind = 'page')
       AND id IN (SELECT page.id
                    FROM targeting.pages page, jsonb_object_keys(page.record -> 'contents') used (id), staged
                   WHERE staged.kind = 'content' AND staged.id = used.id))
INSERT INTO targeting.pages AS old (id, record)
SELECT id, record || jsonb_build_object('contents', (
           SELECT jsonb_object_agg(id, (SELECT body FROM targeting.contents WHERE id = used.id))
             FROM jsonb_object_keys(uses) used (id)))
  FROM drafts
    ON CONFLICT (id) DO UPDATE SET record = excluded.record, updated_at = now()
 WHERE old.record IS DISTINCT FROM excluded.record;

INSERT INTO targeting.users AS old (id, attributes)
SELECT id, body - 'delete' FROM staged WHERE kind = 'user' ORDER BY id
    ON CONFLICT (id) DO UPDATE SET attributes = excluded.attributes, updated_at = now()
 WHERE old.attributes IS DISTINCT FROM excluded.attributes;

DO $$ BEGIN
    IF (SELECT count(*) FROM staged) > 10000 THEN ANALYZE targeting.pages, targeting.users; END IF;
END $$;
