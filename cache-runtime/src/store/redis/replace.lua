-- Compare-and-set on many keys. Each key has three arguments: the prefix that its string must start
-- with (empty: there must be no string), the new string, and its milliseconds to live (empty: for ever).
-- Returns what did not succeed, as pairs: the key's position, then '' or the server's error.
local call, sub, keys, args = redis.pcall, string.sub, KEYS, ARGV
local found, written, failures = redis.call('MGET', unpack(keys)), {}, {}

for position = 1, #keys do
  local key, at = keys[position], position * 3
  local expect, bytes, millis = args[at - 2], args[at - 1], args[at]
  local old, result = written[key] or found[position] or ''
  if old ~= expect and (expect == '' or sub(old, 1, #expect) ~= expect) then
    result = { err = '' }
  elseif millis == '' then
    result = call('SET', key, bytes)
  else
    result = call('SET', key, bytes, 'PX', millis)
  end

  if result.err then
    failures[#failures + 1] = position
    failures[#failures + 1] = result.err
  else
    written[key] = bytes
  end
end

return failures
