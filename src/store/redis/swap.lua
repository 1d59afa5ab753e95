-- Conditional writes, each atomic with its entry in a list.
-- KEYS: the four lists, then a row for each write.
-- ARGV, for each write: the expected version ('' for none), the value (whose first 8 bytes are its version),
-- the lifetime in ms ('' for ever), and its place: a list's number then the due time, or a kind's letter for no list.
-- Replies, for each write: 1 if applied, else the row that is there.
local call, sub, byte = redis.call, string.sub, string.byte
local LISTS_OF = { [114] = { 1 }, [101] = { 2, 3 }, [111] = { 4 }, [109] = {} } -- r, e, o, m
local SIBLING = { false, 3, 2, false }
local replies, added, removed = {}, { {}, {}, {}, {} }, { {}, {}, {}, {} }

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
    local first = byte(place)
    local leaves = LISTS_OF[first]
    if leaves then
      for j = 1, #leaves do
        local keys = removed[leaves[j]]
        keys[#keys + 1] = key
      end
    else
      local list = first - 48
      local entries, others = added[list], removed[SIBLING[list]]
      entries[#entries + 1] = sub(place, 2)
      entries[#entries + 1] = key
      if others then others[#others + 1] = key end
    end
  end
  replies[i] = applied and 1 or old
end

for list = 1, 4 do
  if removed[list][1] then call('ZREM', KEYS[list], unpack(removed[list])) end
  if added[list][1] then call('ZADD', KEYS[list], unpack(added[list])) end
end
return replies
