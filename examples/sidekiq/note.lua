-- Works out which of a partition's jobs are still in Redis, and drops its records of the others. In doubt, a job
-- is still there. Returns the `next_offset` and `queues` of schema.sql, or nothing without the checkpoint.
local home, stamp, now = KEYS[1], ARGV[1], tonumber(ARGV[2])
local CLOCK_SLACK = 2 -- seconds by which the clocks of a queue's clients may differ

local stored_stamp, next_offset = unpack(redis.call('HMGET', home, 'stamp', 'next_offset'))
if stored_stamp ~= stamp or not next_offset then return {} end

local function parse(text)
  local is_json, job = pcall(cjson.decode, text)
  return is_json and type(job) == 'table' and job or {}
end

local function seconds(time)
  time = tonumber(time) or 0
  return time > 1e11 and time / 1000 or time -- Sidekiq 8 writes milliseconds
end

-- The time and jid of the job that workers take next.
local function oldest_job(queue)
  local text = redis.call('LINDEX', 'queue:' .. queue, -1)
  if not text then return math.huge end
  local job = parse(text)
  return seconds(job.enqueued_at), tostring(job.jid)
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

-- `waiting` holds the scheduled jobs that may not have run, in the schedule's order: by time, and then by jid.
-- Sidekiq moves them to their queues in that order, but with several processes one may overtake another by a
-- moment. So the jobs before the first one that is still queued have run. Returns how many those are.
local CHUNK, MOST_SCANNED = 500, 50000
local function count_taken(queue, waiting)
  local overdue_at = tonumber(redis.call('HGET', home .. ':overdue_at', queue)) or 0
  local least, horizon
  for scanned = 0, MOST_SCANNED, CHUNK do
    local texts = redis.call('LRANGE', 'queue:' .. queue, -scanned - CHUNK, -scanned - 1)
    for index = #texts, 1, -1 do
      local job = parse(texts[index])
      local time, name = seconds(job.enqueued_at), tostring(job.jid) .. math.floor(seconds(job.created_at))
      if horizon and time > horizon then return least end
      local rank = redis.call('ZRANK', waiting, name)
      if rank and not horizon then
        -- One that was moved by hand, or before an overdue one joined the schedule, was not moved in order.
        if time < tonumber(redis.call('ZSCORE', waiting, name)) or time < overdue_at + CLOCK_SLACK then return 0 end
        least, horizon = rank, time + CLOCK_SLACK
      end
      if rank then least = math.min(least, rank) end
      if least == 0 then return 0 end
    end
    if not horizon then return 0 end
    if #texts < CHUNK then return now > horizon and least or 0 end
  end
  return 0
end

-- A move records that all due before some time had left the schedule at some moment; they have run once the
-- queue is cleared up to that moment.
local function drop_finished(queue, waiting, moves, cleared)
  while true do
    local move = redis.call('LINDEX', moves, 0)
    if not move or select(2, struct.unpack('<dd', move)) >= cleared then break end
    local before_ms = struct.unpack('<d', redis.call('LPOP', moves))
    redis.call('ZREMRANGEBYSCORE', waiting, '-inf', (before_ms - 0.5) / 1000)
  end
  local may_be_queued = redis.call('ZCOUNT', waiting, '-inf', cleared + CLOCK_SLACK)
  local taken = may_be_queued > 1 and count_taken(queue, waiting) or 0
  if taken > 0 then redis.call('ZREMRANGEBYRANK', waiting, 0, taken - 1) end
end

-- Returns the least offset of the waiting jobs, and the time and jid of the first. A timer holds the latest time
-- and the first offset of one push.
local function first_scheduled(queue, cleared, moved_ms)
  local waiting = home .. ':waiting:' .. queue
  local timers, moves = home .. ':timers:' .. queue, home .. ':moves:' .. queue
  drop_finished(queue, waiting, moves, cleared)
  local name, score = unpack(redis.call('ZRANGE', waiting, 0, 0, 'WITHSCORES'))
  if not name then
    redis.call('DEL', timers, moves)
    redis.call('HDEL', home .. ':overdue_at', queue)
    return nil
  end
  local due_ms, move = math.floor(score * 1000 + 0.5), redis.call('LINDEX', moves, -1)
  if moved_ms > (move and struct.unpack('<d', move) or due_ms) then
    redis.call('RPUSH', moves, struct.pack('<dd', moved_ms, now))
  end
  while true do
    local latest_ms, offset = struct.unpack('<di8', redis.call('LINDEX', timers, 0))
    if latest_ms >= due_ms then return offset, due_ms, name:sub(1, 24) end
    redis.call('LPOP', timers)
  end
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
  note.scheduled, note.due_ms, note.due_jid = first_scheduled(queue, others_cleared, moved_ms)
  if next(note) then queues[queue] = note else redis.call('SREM', home .. ':queues', queue) end
end
return {next_offset, cjson.encode(queues)}
