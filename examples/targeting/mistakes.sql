-- The first mistake that only the whole of the files and the stored rows can show.
ANALYZE staged;
WITH mistakes AS (
    SELECT file, line, "column", format('the %s "%s" is given twice', kind, id) AS message
      FROM (SELECT file, line, "column", kind, id,
                   row_number() OVER (PARTITION BY id, kind ORDER BY file, line, "column") AS turn
              FROM staged
             WHERE (id, kind) IN (SELECT id, kind FROM staged GROUP BY 1, 2 HAVING count(*) > 1)) repeated
     WHERE turn > 1
    UNION ALL
    SELECT file, (place ->> 0)::bigint, (place ->> 1)::bigint,
           format('the page "%s" shows the content "%s", which is missing', page.id, used.id)
      FROM staged page, jsonb_each(page.body -> 'uses') used (id, place)
     WHERE page.kind = 'page' AND used.id NOT IN (
               SELECT id FROM staged WHERE kind = 'content' AND body IS NOT NULL
               UNION ALL
               SELECT id FROM targeting.contents
                WHERE id NOT IN (SELECT id FROM staged WHERE kind = 'content'))
    UNION ALL
    SELECT file, line, "column", format('the page "%s" still shows the content "%s"', page.id, gone.id)
      FROM targeting.pages page, jsonb_object_keys(page.record -> 'contents') used (id), staged gone
     WHERE gone.kind = 'content' AND gone.body IS NULL AND gone.id = used.id
       AND page.id NOT IN (SELECT id FROM staged WHERE kind = 'page'))
SELECT * FROM mistakes ORDER BY file, line, "column" LIMIT 1;
