-- Works out which of a partition's jobs are still in Redis, and drops its records of the others. In doubt, a job
-- is still there. Returns the `next_offset` and `queues` of schema.sql, or nothing without the checkpoint.
local home, stamp, now = KEYS[1], ARGV[1], tonumber(ARGV[2])
local CLOCK_SLACK = 2 -- seconds by which the clocks of a queue's clients may differ

local stored_stamp, next_offset = unpack(redis.call('HMGET', home, 'stamp', 'next_offset'))
if stored_stamp ~= stamp or not next_offset then return {} end

-- The time and jid of the job that workers take next.
local function oldest_job(queue)
  local text = redis.call('LINDEX', 'queue:' .. queue, -1)
  if not text then return math.huge end
  local is_json, job = pcall(cjson.decode, text)
  if not is_json or type(job) ~= 'table' then return 0 end
  local time = tonumber(job.enqueued_at) or 0
  return time > 1e11 and time / 1000 or time, tostring(job.jid) -- Sidekiq 8 writes milliseconds
end

-- A partition's ledger has an entry for each push to a queue: how many jobs all bridges had put there before, the
-- time, and then each job's offset and the start of its jid.
local ENTRY_HEAD, ENTRY_JOB = 16, 16

-- How many jobs bridges had put in the queue before this one; nil if it is not in the ledger.
local function place_of(ledger, time, jid)
  local start = jid:sub(1, 16):gsub('%x%x', function(digits) return string.char(tonumber(digits, 16)) end)
  for index = 0, math.huge do
    local entry = redis.call('LINDEX', ledger, index)
    if not entry then return nil end
    local before, pushed_at = struct.unpack('<dd', entry)
    if pushed_at > time then return nil end
    local at = pushed_at == time and entry:find(start, ENTRY_HEAD + 1, true)
    if at then return before + math.floor((at - 1 - ENTRY_HEAD) / ENTRY_JOB) end
  end
end

-- Keeps the greater of the stored value and this one, for the other partitions to use.
local function raise(key, queue, value)
  value = math.max(value, tonumber(redis.call('HGET', key, queue)) or 0)
  redis.call('HSET', key, queue, value)
  return value
end

-- Returns how many of the bridges' jobs have left the queue, and the times before which all of theirs, and all
-- of other clients, have. A queue of N jobs holds at most the last N of ours; if its oldest is ours, exactly
-- those from that one on.
local function survey(queue, ledger)
  local time, jid = oldest_job(queue)
  local by_length = (redis.call('HGET', 'windrow:pushed', queue) or 0) - redis.call('LLEN', 'queue:' .. queue)
  local place = jid and place_of(ledger, time, jid)
  local only_ours_at = raise('windrow:only_ours_at', queue, place == by_length and now or 0)
  return raise('windrow:gone', queue, place or by_length), time - CLOCK_SLACK,
         math.max(time - CLOCK_SLACK, only_ours_at)
end

local function first_queued(ledger, gone, cleared)
  while true do
    local entry = redis.call('LINDEX', ledger, 0)
    if not entry then return nil end
    local before, pushed_at = struct.unpack('<dd', entry)
    local at = ENTRY_HEAD + 1 + ENTRY_JOB * math.max(0, gone - before)
    if at <= #entry and pushed_at >= cleared then return (struct.unpack('<i8', entry, at)) end
    redis.call('LPOP', ledger)
  end
end

-- Sidekiq moves scheduled jobs to their queues in the order of their times. A move records that all due before
-- some time had left the schedule at some moment; they have run once the queue is cleared up to that moment. A
-- timer holds the latest time and the first offset of one push.
local function first_scheduled(queue, cleared, moved_ms)
  local timers, moves = home .. ':timers:' .. queue, home .. ':moves:' .. queue
  local due_ms = tonumber(redis.call('HGET', home .. ':due', queue))
  if not due_ms then return nil end
  while true do
    local move = redis.call('LINDEX', moves, 0)
    if not move or select(2, struct.unpack('<dd', move)) >= cleared then break end
    due_ms = math.max(due_ms, (struct.unpack('<d', redis.call('LPOP', moves))))
  end
  while true do
    local timer = redis.call('LINDEX', timers, 0)
    if not timer then break end
    local latest_ms, offset = struct.unpack('<di8', timer)
    if latest_ms >= due_ms then
      local move = redis.call('LINDEX', moves, -1)
      if moved_ms > (move and struct.unpack('<d', move) or due_ms) then
        redis.call('RPUSH', moves, struct.pack('<dd', moved_ms, now))
      end
      redis.call('HSET', home .. ':due', queue, due_ms)
      return offset, due_ms
    end
    redis.call('LPOP', timers)
  end
  redis.call('HDEL', home .. ':due', queue)
  redis.call('DEL', moves)
end

-- After a first write that cannot take memory, a full Redis lets the script finish.
redis.call('HDEL', home, '')

local next_due = tonumber(redis.call('ZRANGE', 'schedule', 0, 0, 'WITHSCORES')[2]) or math.huge
local moved_ms = math.floor(math.min(next_due, now) * 1000 + 0.001)
local queues = {}
for _, queue in ipairs(redis.call('SMEMBERS', home .. ':queues')) do
  local ledger = home .. ':ledger:' .. queue
  local gone, ours_cleared, others_cleared = survey(queue, ledger)
  local note = {queued = first_queued(ledger, gone, ours_cleared)}
  note.scheduled, note.due_ms = first_scheduled(queue, others_cleared, moved_ms)
  if next(note) then queues[queue] = note else redis.call('SREM', home .. ':queues', queue) end
end
return {next_offset, cjson.encode(queues)}
