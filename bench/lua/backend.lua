-- The backends that do more than answer at once.
local backend = { held = false, probes = 0, deliveries = 0, events = 0 }
local ALPHABET = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

local function drawn(first, last)
  return function(length)
    local bytes = {}
    for i = 1, length do bytes[i] = ALPHABET:byte(math.random(first, last)) end
    return string.char(unpack(bytes))
  end
end

local random = { id = drawn(1, 62), word = drawn(37, 62), digits = drawn(2, 10) }

-- In a template, <id24> stands for 24 random letters and digits; <word6> and <digits4> likewise.
function backend.load(path)
  local file = assert(io.open(path))
  backend.template = file:read("*a")
  file:close()
end

function backend.answer(delay)
  -- A probe is answered at once. If it were held too, the proxy would take the backend for hung and send no more.
  if ngx.req.get_method() == "HEAD" then
    backend.probes = backend.probes + 1
    return
  end
  ngx.req.read_body()
  if delay > 0 then ngx.sleep(delay) end
  while backend.held do ngx.sleep(0.5) end
  local body = backend.template:gsub("<(%l+)(%d+)>", function(kind, length) return random[kind](tonumber(length)) end)
  ngx.status = 201
  ngx.header["Content-Length"] = #body
  ngx.print(body)
end

local seen = {}

-- Counts deliveries and distinct events, which differ if an event comes twice.
function backend.count_event()
  ngx.req.read_body()
  local id = ngx.req.get_body_data():match('"id": "(evt_[^"]+)"')
  backend.deliveries = backend.deliveries + 1
  if not seen[id] then backend.events = backend.events + 1 end
  seen[id] = true
  ngx.header["Content-Length"] = 0
end

return backend
