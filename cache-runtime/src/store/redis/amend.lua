-- Patches or deletes many keys. Each key has three arguments: the prefix that its string must start
-- with, bytes to write over its start, and milliseconds that it must have left (empty: delete it).
-- It answers as replace.lua does, and is apart from that because it never takes more memory: Redis
-- stops enforcing maxmemory once a script has written, and lets a deletion through when it is full.
local call, failures = redis.pcall, {}

-- Redis is slow to format a number, so each offset is made a string once.
local last_byte = {}

for position = 1, #KEYS do
  local key, at = KEYS[position], position * 3
  local expect, bytes, millis = ARGV[at - 2], ARGV[at - 1], ARGV[at]
  last_byte[#expect] = last_byte[#expect] or tostring(#expect - 1)

  local result
  if call('GETRANGE', key, '0', last_byte[#expect]) ~= expect then
    result = { err = '' }
  elseif millis == '' then
    result = call('UNLINK', key)
  else
    result = bytes ~= '' and call('SETRANGE', key, '0', bytes)
    local left = redis.call('PTTL', key)
    if left >= 0 and left < tonumber(millis) then
      redis.call('PEXPIRE', key, string.format('%d', 2 * millis))
    end
  end

  if type(result) == 'table' and result.err then
    failures[#failures + 1] = position
    failures[#failures + 1] = result.err
  end
end

return failures
