-- One page of the list KEYS[1], from the time ARGV[1] to ARGV[2], dropping entries whose rows have expired.
-- It holds ARGV[3] entries beyond those at exactly ARGV[1], which an earlier page may have given.
-- Replies: whether the page is full, and for each entry its key, its time and whether its row exists.
local list, from = KEYS[1], ARGV[1]
local limit = ARGV[3] + redis.call('ZCOUNT', list, from, from)
local found = redis.call('ZRANGE', list, from, ARGV[2], 'BYSCORE', 'LIMIT', 0, limit, 'WITHSCORES')
local entries = {}
for i = 1, #found, 2 do
  local exists = redis.call('EXISTS', found[i])
  if exists == 0 then redis.call('ZREM', list, found[i]) end
  entries[#entries + 1] = { found[i], tonumber(found[i + 1]), exists }
end
return { #entries == limit and 1 or 0, entries }
