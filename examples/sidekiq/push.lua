-- One atomic step: some of a partition's jobs and how far it has been pushed, and with a batch's last jobs its
-- checkpoint. Redis undoes nothing, so all that can refuse comes before the first write; once that one is let
-- through, Redis no longer refuses the script for memory.
if redis.replicate_commands then redis.replicate_commands() end
local home = KEYS[1]
local expected_stamp, stamp, state, expected_offset, next_offset = unpack(ARGV, 1, 5)
local max_memory, max_length, now = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local FIRST_GROUP, HEAD, CLOCK_SLACK = 9, 6, 2

local stored = redis.call('HMGET', home, 'stamp', 'next_offset')
if (stored[1] or '') ~= expected_stamp then return {'stamp', 0} end
-- A step that timed out may still arrive, before or after the one sent in its place.
if expected_offset ~= '' and (stored[2] or '-1') ~= expected_offset then return {'offset', 0} end

-- A group is one queue's jobs: either all queued, or all scheduled with a score before each.
local groups, at = {}, FIRST_GROUP
while ARGV[at] do
  local queue, is_scheduled, words, for_ledger, earliest_ms, latest_ms = unpack(ARGV, at, at + HEAD - 1)
  groups[#groups + 1] = {queue = queue, is_scheduled = is_scheduled == '1', for_ledger = for_ledger,
                         earliest_ms = tonumber(earliest_ms), latest_ms = tonumber(latest_ms),
                         first = at + HEAD, last = at + HEAD + words - 1}
  at = at + HEAD + words
end

if groups[1] then
  local info = redis.call('INFO', 'memory')
  if max_memory == 0 then max_memory = math.floor(0.8 * info:match('\nmaxmemory:(%d+)')) end
  if max_memory == 0 then max_memory = 2 ^ 30 end
  if tonumber(info:match('\nused_memory:(%d+)')) >= max_memory then return {'memory', max_memory} end
  redis.call('SCARD', 'queues') -- a key of the wrong type fails here
  redis.call('ZCARD', 'schedule')
end
for _, group in ipairs(groups) do
  local length = redis.call('LLEN', 'queue:' .. group.queue)
  if max_length > 0 and length >= max_length and not group.is_scheduled then
    return {'length', max_memory, group.queue}
  end
end

if stamp ~= '' then redis.call('HSET', home, 'stamp', stamp, 'state', state) end
if expected_offset ~= '' then redis.call('HSET', home, 'next_offset', next_offset) end

-- note.lua explains the ledger, the waiting jobs, the timers and the moves.
local function enqueue(group)
  local count = group.last - group.first + 1
  redis.call('SADD', 'queues', group.queue)
  redis.call('LPUSH', 'queue:' .. group.queue, unpack(ARGV, group.first, group.last))
  local before = redis.call('HINCRBY', 'windrow:pushed', group.queue, count) - count
  redis.call('RPUSH', home .. ':ledger:' .. group.queue, struct.pack('<dd', before, now) .. group.for_ledger)
end

local function schedule(group)
  redis.call('ZADD', 'schedule', unpack(ARGV, group.first, group.last))
  for word = group.first + 1, group.last, 2 do
    ARGV[word] = ARGV[word]:sub(9, 32) .. ARGV[word]:sub(-32):match(':(%d+)%.%d+}$') -- jid and created_at
  end
  redis.call('ZADD', home .. ':waiting:' .. group.queue, unpack(ARGV, group.first, group.last))
  local timers, moves = home .. ':timers:' .. group.queue, home .. ':moves:' .. group.queue
  local timer, move = redis.call('LINDEX', timers, -1), redis.call('LINDEX', moves, -1)
  if not timer or struct.unpack('<d', timer) < group.latest_ms then
    redis.call('RPUSH', timers, struct.pack('<d', group.latest_ms) .. group.for_ledger:sub(1, 8))
  end
  if move and struct.unpack('<d', move) > group.earliest_ms then redis.call('DEL', moves) end
  local arrived = redis.call('TIME')[1] + 1
  if group.earliest_ms / 1000 < arrived + CLOCK_SLACK then
    redis.call('HSET', home .. ':overdue_at', group.queue, arrived)
  end
end

for _, group in ipairs(groups) do
  redis.call('SADD', home .. ':queues', group.queue)
  if group.is_scheduled then schedule(group) else enqueue(group) end
end
return {'done', max_memory}
