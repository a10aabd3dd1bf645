-- Compare-and-set on many keys, which keep their lifetimes. Each key has two arguments: the prefix
-- that its string must start with, and the new string. It answers as replace.lua does.
--
-- Nearly every check holds, so it writes first and puts back what did not match, which no other
-- client can see. That is one command for each key, and two thirds of the cost of replace.lua.
local call, sub, keys, args, failures = redis.pcall, string.sub, KEYS, ARGV, {}

for position = 1, #keys do
  local expect = args[2 * position - 1]
  local old = call('SET', keys[position], args[2 * position], 'XX', 'GET', 'KEEPTTL')
  if old ~= expect and (not old or old.err or sub(old, 1, #expect) ~= expect) then
    if old and not old.err then
      redis.call('SET', keys[position], old, 'KEEPTTL')
    end
    failures[#failures + 1] = position
    failures[#failures + 1] = old and old.err or ''
  end
end

return failures
