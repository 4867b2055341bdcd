-- This script is one exchange between a host and the server, which runs it as one atomic step.
-- `server.py` defines its request and its reply. Every time is in milliseconds on the server's clock.

local request = cjson.decode(ARGV[1])
local prefix, me = request.prefix, request.host
local clock = redis.call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local DAY_KEPT_MS = 3 * 86400 * 1000

local function wake(host)
  redis.call("PUBLISH", prefix .. "wake:" .. host, "")
end

local function load(key)
  return cjson.decode(redis.call("GET", key) or "{}")
end

local function count_hosts()
  local key = prefix .. "hosts"
  redis.call("ZADD", key, now + request.lease_ms, me)
  redis.call("ZREMRANGEBYSCORE", key, "-inf", now)
  return redis.call("ZCARD", key)
end

-- An edit always replaces a record. A copy replaces only an older one, and so refills a server that has lost its data.
local function write_records()
  local key = prefix .. "records"
  local has_changed = false
  local function revision_of(name)
    return cjson.decode(redis.call("HGET", key, name) or "{}").revision or 0
  end
  for name, record in pairs(request.copies) do
    if record.revision > revision_of(name) then
      redis.call("HSET", key, name, cjson.encode(record))
      has_changed = true
    end
  end
  for name, record in pairs(request.edits) do
    local revision = math.max(now, record.revision + 1, revision_of(name) + 1)
    redis.call("HSET", key, name, cjson.encode({ revision = revision, value = record.value }))
    has_changed = true
  end
  if has_changed then
    redis.call("SET", prefix .. "edition", now .. " " .. redis.call("INCR", prefix .. "editions"))
    wake("all")
  end
end

local function read_records()
  local records = {}
  local fields = redis.call("HGETALL", prefix .. "records")
  for index = 1, #fields, 2 do
    records[fields[index]] = cjson.decode(fields[index + 1])
  end
  return records
end

local function in_turn_order(claims)
  local line = {}
  for _, claim in pairs(claims) do
    table.insert(line, claim)
  end
  table.sort(line, function(one, other)
    if one.place ~= other.place then
      return one.place < other.place
    end
    return one.host < other.host
  end)
  return line
end

-- Each host gets an equal share, but no more than it wants. What does not divide evenly goes to the first in line.
-- Returns the hosts that got such an extra slot.
local function divide(line, limit)
  local left, unsatisfied = limit, line
  for _, claim in ipairs(line) do
    claim.share = 0
  end
  while left > 0 do
    local still = {}
    for _, claim in ipairs(unsatisfied) do
      if claim.share < claim.wanted then
        table.insert(still, claim)
      end
    end
    unsatisfied = still
    if #still == 0 then
      break
    end
    local each = math.floor(left / #still)
    if each == 0 then
      local favoured = { unpack(still, 1, left) }
      for _, claim in ipairs(favoured) do
        claim.share = claim.share + 1
      end
      return favoured
    end
    for _, claim in ipairs(still) do
      local more = math.min(each, claim.wanted - claim.share)
      claim.share = claim.share + more
      left = left - more
    end
  end
  return {}
end

-- A host that has had an extra slot for a whole turn goes to the end of the line.
local function take_turns(claims, limit)
  local line = in_turn_order(claims)
  local has_moved = false
  for _, claim in ipairs(divide(line, limit)) do
    if claim.held >= claim.share and now - claim.served_at >= request.turn_ms then
      claim.place = math.max(now, line[#line].place + 1)
      claim.served_at = now
      has_moved = true
    end
  end
  if has_moved then
    line = in_turn_order(claims)
    divide(line, limit)
  end
  return line
end

-- A host's slots change only in its own exchange, so the server never counts fewer than the host may be using.
local function claim_slots(name, asked)
  local key = prefix .. "slots:" .. name
  local claims = load(key)
  local mine = claims[me] or { host = me, place = now, served_at = now, told = 0 }
  mine.held, mine.wanted, mine.expires_at = asked.held, asked.wanted, now + request.lease_ms
  mine.counts_until = now + asked.kept_ms
  claims[me] = mine

  local free = asked.limit
  for host, claim in pairs(claims) do
    if claim.expires_at <= now then
      claim.wanted = 0
    end
    if claim.counts_until <= now or (claim.held == 0 and claim.wanted == 0) then
      claims[host] = nil
    else
      free = free - claim.held
    end
  end
  local elsewhere = asked.limit - free - mine.held

  mine.share = 0
  for _, claim in ipairs(take_turns(claims, asked.limit)) do
    local gain = math.max(math.min(claim.share - claim.held, free), 0)
    free = free - gain
    if claim ~= mine and (gain > 0 or claim.share < claim.told) then
      wake(claim.host)
      claim.told = math.min(claim.told, claim.share)
    elseif claim == mine and gain > 0 then
      mine.held = mine.held + gain
      mine.served_at = now
    end
  end
  mine.told = math.min(mine.held, mine.share)
  redis.call("SET", key, cjson.encode(claims), "PX", asked.kept_ms)
  return { slots = mine.told, held = mine.held, elsewhere = elsewhere }
end

local function is_reached(sums, caps)
  for measure, cap in pairs(caps) do
    local total = 0
    for _, amounts in pairs(sums) do
      total = total + (amounts[measure] or 0)
    end
    if total >= cap then
      return true
    end
  end
  return false
end

-- A host's sum for a day never falls, so the same report can come twice, or from another host that remembers it.
local function add_spend(name, report)
  local key = prefix .. "day:" .. request.day .. ":" .. name
  local sums = load(key)
  local was_reached = is_reached(sums, report.caps)
  for host, amounts in pairs(report.sums) do
    sums[host] = sums[host] or {}
    for measure, amount in pairs(amounts) do
      sums[host][measure] = math.max(sums[host][measure] or 0, amount)
    end
  end
  redis.call("SET", key, cjson.encode(sums), "PX", DAY_KEPT_MS)
  if not was_reached and is_reached(sums, report.caps) then
    wake("all")
  end
  return sums
end

write_records()
local reply = { hosts = count_hosts(), edition = redis.call("GET", prefix .. "edition") or "", slots = {}, sums = {} }
if reply.edition ~= request.edition then
  reply.records = read_records()
end
for name, asked in pairs(request.slots) do
  reply.slots[name] = claim_slots(name, asked)
end
for name, report in pairs(request.spend) do
  reply.sums[name] = add_spend(name, report)
end
return cjson.encode(reply)
