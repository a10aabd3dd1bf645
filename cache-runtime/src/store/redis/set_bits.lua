-- Sets the bits ARGV[2..] of a string that starts with ARGV[1], and deletes anything else.
local key, expect = KEYS[1], ARGV[1]

if redis.pcall('GETRANGE', key, 0, #expect - 1) ~= expect then
  redis.call('UNLINK', key)
  return 0
end
for at = 2, #ARGV do
  redis.call('SETBIT', key, ARGV[at], '1')
end
return 1
