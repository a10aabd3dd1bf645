-- Replaces the live string by ARGV[2] OR the scratch string, if that starts with ARGV[1].
local live, scratch, expect = KEYS[1], KEYS[2], ARGV[1]

if redis.pcall('GETRANGE', scratch, 0, #expect - 1) ~= expect then
  return 0
end
redis.call('SET', live, ARGV[2], 'PX', ARGV[3])
local merged = redis.pcall('BITOP', 'OR', live, live, scratch)
if type(merged) == 'table' then
  -- Without the scratch bits the live string is incomplete.
  redis.call('UNLINK', live)
  return merged
end
redis.call('PEXPIRE', live, ARGV[3])
redis.call('UNLINK', scratch)
return 1
