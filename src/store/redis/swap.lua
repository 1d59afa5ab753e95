-- Conditional writes, each atomic with its entry in a list.
-- KEYS: the four lists, then a row for each write.
-- ARGV, for each write: the expected version ('' for none), the value (whose first 8 bytes are its version),
-- the lifetime in ms ('' for ever), and its place: the number of its list (0 for none), then its due time if it is in it.
-- Replies, for each write: 1 if applied, else the row that is there.
local KEYS, ARGV, call, sub, byte = KEYS, ARGV, redis.call, string.sub, string.byte
local PARKED, QUEUED = 2, 3
local replies, added, removed = {}, {}, {}

local function note(changes, list, value)
  local values = changes[list]
  if values then values[#values + 1] = value else changes[list] = { value } end
end

for i = 1, #KEYS - 4 do
  local key, at = KEYS[i + 4], i * 4
  local expect, value, lifetime, place = ARGV[at - 3], ARGV[at - 2], ARGV[at - 1], ARGV[at]
  local old, applied
  if expect == '' and lifetime ~= '' then
    old = call('SET', key, value, 'NX', 'GET', 'PX', lifetime)
    applied = not old
  else
    old = call('GET', key)
  end
  if not applied then
    local version = old and sub(old, 1, 8) or ''
    -- A repeated write is made again, or the WAIT that follows would prove nothing about it.
    applied = version == expect or version == sub(value, 1, 8)
    if applied and lifetime == '' then
      call('SET', key, value)
    elseif applied then
      call('SET', key, value, 'PX', lifetime)
    end
  end

  if applied then
    local list = byte(place) - 48
    if #place > 1 then
      note(added, list, sub(place, 2))
      note(added, list, key)
    elseif list > 0 then
      note(removed, list, key)
    end
    -- An event moves between two lists.
    if list == PARKED or list == QUEUED then note(removed, PARKED + QUEUED - list, key) end
  end
  replies[i] = applied and 1 or old
end

for list = 1, 4 do
  if removed[list] then call('ZREM', KEYS[list], unpack(removed[list])) end
  if added[list] then call('ZADD', KEYS[list], unpack(added[list])) end
end
return replies
