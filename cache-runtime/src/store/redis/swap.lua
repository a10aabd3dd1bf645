-- Compare-and-swap on many keys. Each key has four arguments: a verb, the prefix that its string
-- must start with (empty: there must be no string), bytes, and milliseconds.
-- Returns what did not succeed, as pairs: the key's position, then '' or the server's error.
local call, failures = redis.pcall, {}

-- Redis stops enforcing maxmemory once a script has written, and lets a deletion through when it
-- is full. So before the first one, ask with a write that changes nothing.
local full
local function check_memory(position, key)
  if full == nil and position < #KEYS then
    local answer = call('SETRANGE', key, '0', '')
    full = type(answer) == 'table' and string.find(answer.err, 'OOM', 1, true) ~= nil and answer
  end
end

-- Redis is slow to format a number, so each offset is made a string once.
local last_byte = { [0] = '0' }

for position = 1, #KEYS do
  local key, at = KEYS[position], position * 4
  local verb, expect, bytes, millis = ARGV[at - 3], ARGV[at - 2], ARGV[at - 1], ARGV[at]
  last_byte[#expect] = last_byte[#expect] or tostring(#expect - 1)

  local result
  -- An error here is a key of another type, which counts as no string.
  local head = call('GETRANGE', key, '0', last_byte[#expect])
  if head ~= expect and (expect ~= '' or type(head) == 'string') then
    result = { err = '' }
  elseif verb == 's' then
    result = full or call('SET', key, bytes, 'PX', millis)
  elseif verb == 'f' then
    result = full or call('SET', key, bytes)
  elseif verb == 'd' then
    check_memory(position, key)
    result = call('UNLINK', key)
  else
    result = bytes ~= '' and (full or call('SETRANGE', key, '0', bytes))
    local left = redis.call('PTTL', key)
    if left >= 0 and left < tonumber(millis) then
      check_memory(position, key)
      redis.call('PEXPIRE', key, string.format('%d', 2 * millis))
    end
  end

  if type(result) == 'table' and result.err then
    failures[#failures + 1] = position
    failures[#failures + 1] = result.err
  end
end

return failures
