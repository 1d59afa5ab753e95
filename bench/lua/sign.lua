-- Makers of one header line for each request, through the OpenSSL that wrk is linked with.
local ffi = require "ffi"
ffi.cdef [[
  void *EVP_sha256(void);
  void *HMAC(void *digest, const char *key, int key_size, const char *data, size_t size, uint8_t *out, void *out_size);
  void *SHA256(const char *data, size_t size, uint8_t *out);
  void *BIO_new_mem_buf(const char *data, int size);
  void *PEM_read_bio_RSAPrivateKey(void *bio, void *into, void *prompt, void *password);
  int RSA_sign(int digest, const uint8_t *hash, unsigned size, uint8_t *out, unsigned *out_size, void *key);
  int EVP_EncodeBlock(uint8_t *out, const char *data, int size);
]]
local C, NID_SHA256 = ffi.C, 672
local hash, buffer, size = ffi.new("uint8_t[32]"), ffi.new("uint8_t[1024]"), ffi.new("unsigned[1]")

local function base64url(text)
  local encoded = ffi.string(buffer, C.EVP_EncodeBlock(buffer, text, #text))
  return (encoded:gsub("[+/=]", { ["+"] = "-", ["/"] = "_", ["="] = "" }))
end

local function stripe(secret)
  local hex = {}
  return function(body)
    local now = os.time()
    local message = now .. "." .. body
    C.HMAC(C.EVP_sha256(), secret, #secret, message, #message, hash, nil)
    for i = 1, 32 do hex[i] = bit.tohex(hash[i - 1], 2) end
    return "Stripe-Signature: t=" .. now .. ",v1=" .. table.concat(hex) .. "\r\n"
  end
end

-- Signing costs far more than verifying, so every token is made before the clock starts.
local function tokens(pem, count, series)
  local key, lines = C.PEM_read_bio_RSAPrivateKey(C.BIO_new_mem_buf(pem, #pem), nil, nil, nil), {}
  local header = base64url('{"alg":"RS256","typ":"JWT"}')
  local claims = '{"iss":"https://issuer.test","aud":"payments","sub":"account-%d","exp":%d,"jti":"%d-%d"}'
  for i = 1, count do
    local signed = header .. "." .. base64url(claims:format(i % 100, os.time() + 3600, series, i))
    C.SHA256(signed, #signed, hash)
    assert(C.RSA_sign(NID_SHA256, hash, 32, buffer, size, key) == 1)
    lines[i] = "Authorization: Bearer " .. signed .. "." .. base64url(ffi.string(buffer, size[0])) .. "\r\n"
  end
  return function(_, sent) return lines[sent % count + 1] end
end

return { stripe = stripe, tokens = tokens }
