-- Arguments: path, kind of page, pages, users, and for checking every answer, the time of the rule change.
-- Checking needs one connection a thread, since wrk does not say which request an answer belongs to.
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, nanoseconds; } moment; int clock_gettime(int, moment *);")
local moment, threads = ffi.new("moment"), {}
local head, tail, log_pages, log_users, kind, change, user, sent_at

local function now()
  ffi.C.clock_gettime(0, moment)
  return tonumber(moment.seconds) + tonumber(moment.nanoseconds) / 1e9
end

local function zipf(log_count)
  return math.floor(math.exp(math.random() * log_count)) - 1
end

local function expected(time)
  if kind == "timed" then return (time < change and "old-" or "new-") .. user % 10 end
  return user % 10 < 5 and "yes" or "no"
end

local function check(_, _, body)
  local shown = body:match('"content_id":"([^"]*)"')
  if shown ~= expected(sent_at) and shown ~= expected(now()) then
    wrong = wrong + 1
  elseif sent_at < change then
    before = before + 1
  else
    after = after + 1
  end
end

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  math.randomseed(now() * 1e6 % 2 ^ 31)
  kind, change = args[2], tonumber(args[5])
  head, tail = "GET " .. args[1] .. "?page=" .. kind .. "-", " HTTP/1.1\r\nHost: localhost\r\n\r\n"
  log_pages, log_users = math.log(args[3] + 1), math.log(args[4] + 1)
  wrong, before, after = 0, 0, 0
  if change then response = check end
end

function request()
  user, sent_at = zipf(log_users), change and now()
  return head .. zipf(log_pages) .. "&user=" .. user .. tail
end

function report(latency)
  local function total(name)
    local sum = 0
    for _, thread in ipairs(threads) do sum = sum + thread:get(name) end
    return sum
  end
  print(string.format("checked %d %d %d %d", total("wrong"), total("before"), total("after"), latency.max))
end
