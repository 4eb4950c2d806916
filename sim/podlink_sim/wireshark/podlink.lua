-- A Wireshark dissector for podlink's frames: SUE-T and SUE over ESUN, UFH and UDP, SUE Lite,
-- and CC_Update. Wireshark reads PFC itself. Fields have the names of `podlink decode --json`.
--
--     wireshark -X lua_script:podlink.lua frames.pcap
--
-- It keeps to what Lua 5.2 to 5.4 share. Offsets count from the destination address, from 0.

local podlink = Proto("podlink", "podlink scale-up Ethernet")
podlink.prefs.ethertype = Pref.string("ESUN EtherType", "88b5", "In hexadecimal")
podlink.prefs.ufh_ethertype = Pref.string("UFH EtherType", "e790", "In hexadecimal")
podlink.prefs.lite_ethertype = Pref.string("SUE Lite EtherType", "88b6", "In hexadecimal")
podlink.prefs.udp_port = Pref.uint("UDP port", 4793, "The destination port")

-- Fields ------------------------------------------------------------------------------------------

local OPCODES = {
    [0] = "no-op", "write", "read", "atomic", "fetching atomic",
    [0x30] = "answer", [0x31] = "byte enables", [0x32] = "UPLI message",
}
local ATOMICS = {
    [0] = "min", "max", "add", "sub", "mul", "logical or", "logical and", "or", "and",
    "logical xor", "xor", "load", "swap", "cas eq", "cas ne", "cas le", "cas lt", "cas ge",
    "cas gt", "masked swap",
}
local DATA_TYPES = {
    [0] = "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "i128", "u128", "f32", "f64",
}
local RETURN_CODES = {
    [0x01] = "ok", [0x06] = "unsupported operation", [0x07] = "unsupported size",
    [0x09] = "translation permission", [0x0C] = "out of range", [0x0D] = "poisoned",
    [0x0F] = "unsupported atomic operation", [0x10] = "unsupported atomic type",
    [0x11] = "unsupported atomic size", [0x12] = "unaligned atomic", [0x17] = "permission",
    [0x1B] = "bad job", [0x1D] = "bad address", [0x1F] = "undeliverable",
    [0x23] = "initiator error",
}
local STATUSES = {
    [0] = "ok", "invalid", "unsupported", "bad address", "denied", "poisoned", "target error",
    "undeliverable", "protocol error",
}
local NAMED = {
    ["command.opcode"] = OPCODES, ["command.operation"] = ATOMICS,
    ["command.data_type"] = DATA_TYPES, ["response.code"] = RETURN_CODES,
    op = {[0] = "unused", "ACK", "NACK"},
    code = {[0x0D] = "out of order", [0x11] = "closing in error"},
}

local fields = {}
local function declare(kind, display, prefix, names)
    for name in names:gmatch("%S+") do
        local key = prefix .. name
        fields[key] = ProtoField[kind]("podlink." .. key, name, display, NAMED[key])
    end
end
declare("string", nil, "", "encapsulation transport mapping type fcs")
declare("none", nil, "", "esun ufh command response")
declare("int32", base.DEC, "", "clear_offset ack_offset")
declare("uint32", base.DEC, "", [[crc_ok retx ar syn ecn_echo retx_echo probe please_close
    please_clear vendor op xpu vc partition first_vc consumed]])
declare("uint32", base.HEX, "", [[entropy spdcid dpdcid psn rev_cack cack_psn ack_psn code
    nack_psn expected_psn clear_psn npsn apsn]])
declare("uint32", base.DEC, "esun.", "rev flow_valid cos ecn flow_label ttl user reserved")
declare("uint32", base.DEC, "ufh.", "destination source dscp ecn hop_limit multicast")
declare("uint32", base.DEC, "command.", [[opcode length job dc ie operation data_type tag detail
    more signed poison cmd vc masked attr meta_data asi len word]])
declare("uint64", base.HEX, "command.", "address extra")
declare("bytes", nil, "command.", "control extension data")
declare("uint32", base.DEC, "response.", [[opcode code tag status address piece more vc offset last
    poison]])
declare("bytes", nil, "response.", "control extension data")
podlink.fields = fields

local function problem(name, text, group)
    return ProtoExpert.new("podlink." .. name, text, expert.group[group], expert.severity.ERROR)
end
local MALFORMED = problem("error", "Cannot decode", "MALFORMED")
local DAMAGED = problem("damaged", "A checksum is wrong", "CHECKSUM")
podlink.experts = {MALFORMED, DAMAGED}

-- Bits and checksums ------------------------------------------------------------------------------

local WORD = 4294967296

local function xor(a, b) return bit.bxor(a, b) % WORD end
local function shifted(value, places) return math.floor(value / 2 ^ places) end

local function signed(value, width)
    return value - shifted(value, width - 1) * shifted(1, -width)
end

-- The big-endian number in `width` bits of `bytes`, from bit `first`. Above 32 it is a UInt64.
local function bits(bytes, first, width)
    if width > 32 then
        return UInt64(bits(bytes, first + width - 32, 32), bits(bytes, first, width - 32))
    end
    local last, value = first + width - 1, 0
    for at = shifted(first, 3), shifted(last, 3) do value = value * 256 + bytes:byte(at + 1) end
    return shifted(value, 7 - last % 8) % shifted(1, -width)
end

local function crc_of(polynomial)
    local steps = {}
    for byte = 0, 255 do
        local register = byte
        for _ = 1, 8 do register = xor(shifted(register, 1), register % 2 * polynomial) end
        steps[byte] = register
    end
    return function(bytes)
        local register, bxor, band, rshift = WORD - 1, bit.bxor, bit.band, bit.rshift
        for at = 1, #bytes do
            register = bxor(rshift(register, 8), steps[band(bxor(register, bytes:byte(at)), 255)])
        end
        return xor(register, WORD - 1)
    end
end

local CASTAGNOLI = 0x82F63B78
local crc32, crc32c = crc_of(0xEDB88320), crc_of(CASTAGNOLI)

-- The one PSN that, fed in behind `covered`, gives `crc`.
local function hidden_psn(covered, crc)
    local register = xor(crc, WORD - 1)
    for _ = 1, 32 do
        local top = shifted(register, 31)
        register = xor(register, top * CASTAGNOLI) * 2 % WORD + top
    end
    return bit.bswap(xor(register, xor(crc32c(covered), WORD - 1))) % WORD
end

-- Reading a frame ---------------------------------------------------------------------------------

-- A frame has its `bytes`, and is read from `at` up to `limit`. `payload` is where its transport
-- begins, and `inner` where what follows its EtherType does.
local Frame = {}
Frame.__index = Frame

local function refuse(text, ...) error({text = text:format(...)}) end

function Frame:slice(from, to) return self.bytes:sub(from + 1, to) end
function Frame:range(from, size) return self.tvb(self.origin + from, size) end

-- Steps over `size` bytes, and returns them and their range.
function Frame:take(size, what)
    local from, left = self.at, math.max(0, self.limit - self.at)
    if size > left then
        refuse("%s is cut short: it needs %d bytes and has %d", what, size, left)
    end
    self.at = from + size
    return self:slice(from, self.at), self:range(from, size)
end

-- The fields of a layout such as "op:2 _:2 offset:-12", which `tree` shows if they are declared.
local function unpack_fields(bytes, layout, tree, prefix, range_of)
    local values, first = {}, 0
    for name, sign, digits in layout:gmatch("([%w_]+):(%-?)(%d+)") do
        local width = tonumber(digits)
        local value = bits(bytes, first, width)
        values[name] = sign == "" and value or signed(value, width)
        local field, from = tree and fields[prefix .. name], shifted(first, 3)
        first = first + width
        if field then tree:add(field, range_of(from, math.ceil(first / 8) - from), values[name]) end
    end
    return values
end

function Frame:read(what, layout, tree, prefix)
    local from, size = self.at, 0
    for width in layout:gmatch(":%-?(%d+)") do size = size + tonumber(width) end
    local function range_of(at, length) return self:range(from + at, length) end
    return unpack_fields(self:take(shifted(size, 3), what), layout, tree, prefix or "", range_of)
end

-- Shows `size` bytes, which are rounded up to a multiple of `unit`.
function Frame:read_bytes(name, size, unit, tree)
    local from = self.at
    local bytes = self:take(size + -size % unit, "the " .. name:gsub("%.", "'s "))
    if size > 0 then tree:add(fields[name], self:range(from, size)) end
    return bytes
end

-- Shows a value that is worked out, rather than read.
function Frame:note(name, value, tree)
    (tree or self.tree):add(fields[name], self:range(0, 0), value):set_generated()
    self.notes[name] = value
end

-- Calls `read_entry` with a subtree for each entry of a chain, until it says that none follows.
function Frame:read_chain(name, most, read_entry)
    local count, more = 0, true
    while more do
        count = count + 1
        if count > most then refuse("a chain has at most %d entries", most) end
        local from = self.at
        local tree, summary = self.tree:add(fields[name], self:range(from, 0)), nil
        more, summary = read_entry(tree)
        tree:set_len(self.at - from)
        tree:append_text(": " .. summary)
        self.summary = count == 1 and summary or self.summary
    end
    self.summary = self.summary .. (count > 1 and (", and %d more"):format(count - 1) or "")
end

local function transaction(opcode, length, address)
    local digits = address:tohex():lower():match("^0*(.+)")
    return ("%s, %d bytes at 0x%s"):format(OPCODES[opcode] or "vendor", length, digits)
end

-- SUE-T -------------------------------------------------------------------------------------------

local EXTENSION_BYTES = {[0] = 0, 4, 8, 16}
local MOST_ENTRIES = 16

local function read_commands(frame)
    local address, extension
    frame:read_chain("command", MOST_ENTRIES, function(tree)
        local layout = "ac:1 mm:1 opcode:6 version:2 dc:1 ie:1 job:8 low:12"
        local head = frame:read("a command", layout, tree, "command.")
        local opcode, length = head.opcode, head.low
        if head.version ~= 0 then refuse("unknown command version %d", head.version) end
        if head.ac == 0 then
            local where = frame:read("a command's address", "high:2 ehl:2 full:60", tree)
            address, extension = where.full, EXTENSION_BYTES[where.ehl]
            length = length + where.high * 4096
        elseif address then
            local offset = frame:read("a command's address offset", "offset:-32", tree).offset
            address = (offset < 0 and address - -offset or address + offset) % UInt64(0, 0x10000000)
        else
            refuse("the first command has a compressed address")
        end
        frame:note("command.address", address, tree)
        frame:note("command.length", length, tree)
        frame:read_bytes("command.extension", extension, 4, tree)
        if opcode == 3 or opcode == 4 then
            frame:read("an atomic header", "operation:8 data_type:8 _:16", tree, "command.")
        elseif opcode > 4 and (opcode < 0x30 or opcode > 0x3E) then
            refuse("unknown opcode 0x%02x", opcode)
        end
        frame:read_bytes("command.data", (opcode == 0 or opcode == 2) and 0 or length, 4, tree)
        return head.mm == 1, transaction(opcode, length, address)
    end)
end

local function read_responses(frame)
    frame:read_chain("response", MOST_ENTRIES, function(tree)
        local layout = "_:1 mm:1 opcode:6 version:2 code:6 ehl:2 length:14"
        local head = frame:read("a response", layout, tree, "response.")
        if head.version ~= 0 then refuse("unknown command version %d", head.version) end
        if head.opcode > 3 then refuse("unknown response opcode 0x%02x", head.opcode) end
        frame:read_bytes("response.extension", EXTENSION_BYTES[head.ehl], 4, tree)
        frame:read_bytes("response.data", head.length, 4, tree)
        local outcome = RETURN_CODES[head.code] or "error"
        return head.mm == 1, ("%s, %d bytes"):format(outcome, head.length)
    end)
end

-- By their first nine bits, which are the type and the next header: the flags, and what follows.
local REQUEST_FLAGS = "_:1 cack:1 retx:1 ar:1 syn:1 _:2"
local ACK_FLAGS = "_:1 ecn_echo:1 retx_echo:1 probe:1 please_close:1 please_clear:1 _:1"
local REQUEST = 0xF7
local PACKETS = {
    [REQUEST] = {type = "request", flags = REQUEST_FLAGS, chain = read_commands},
    [0x70] = {type = "ack", flags = ACK_FLAGS},
    [0x78] = {type = "ack", flags = ACK_FLAGS, chain = read_responses},
    [0xA0] = {type = "nack", flags = "_:1 ecn_echo:1 retx_echo:1 _:1 closing:1 _:2"},
    [0xB0] = {type = "clear", flags = "_:2 retx:1 _:4"},
}
local NUMBERS = {
    request = "clear_offset:-16 psn:32 spdcid:16 dpdcid:16",
    ack = "ack_offset:-16 cack_psn:32 spdcid:16 dpdcid:16",
    nack = "code:8 vendor:8 nack_psn:32 spdcid:16 dpdcid:16 expected_psn:32",
    clear = "_:16 clear_psn:32 spdcid:16 dpdcid:16",
}
local FOLDED_NUMBERS = {
    ack = "ack_offset:-16 cack_psn:32", nack = "_:16 last:32", clear = "_:16 clear_psn:32",
}

local function read_start(frame, flags_of)
    local from = frame.at
    local start = bits(frame:take(2, "the transport header"), 0, 9)
    local packet = PACKETS[start]
    if not packet then
        refuse("unknown packet type %d with next header %d", shifted(start, 4), start % 16)
    end
    frame:note("type", packet.type)
    frame.at = from
    return packet, frame:read("the transport header", "_:9 " .. flags_of(packet), frame.tree)
end

local function read_general(frame)
    local packet, flags = read_start(frame, function(packet) return packet.flags end)
    local layout = NUMBERS[packet.type]
    if flags.cack == 1 then layout = layout:gsub("clear_offset:%-", "rev_cack:") end
    return packet, frame:read("the transport header", layout, frame.tree)
end

-- UFH_16 keeps the header in its opaque bits, and in the two bytes behind the EtherType.
local function folded_state(frame)
    local bytes = frame.bytes
    local high = bits(bytes, 48, 4) * 16 + bits(bytes, 64, 4)
    return high * 0x10000 + bits(bytes, 8 * frame.inner, 16)
end

local function read_folded(frame)
    local bytes = frame.bytes
    frame.at = 1
    local packet, flags = read_start(frame, function(packet)
        return packet.type == "request" and "retx:1 ar:1 syn:1 _:4" or packet.flags
    end)
    frame.at = frame.inner
    frame:note("spdcid", bits(bytes, 68, 12))
    if packet.type == "request" then
        frame:take(2, "the transport header")
        local state = folded_state(frame)
        frame:note("dpdcid", bits(bytes, 20, 12))
        frame:note("psn", flags.syn == 1 and state or frame.hidden_psn)
        if flags.syn == 0 then
            frame:note("clear_offset", signed(shifted(state, 12), 12))
            frame:note("rev_cack", state % 4096)
        end
        return packet, frame.notes
    end
    frame:note("dpdcid", bits(bytes, 24, 8) * 16 + bits(bytes, 64, 4))
    local numbers = frame:read("the transport header", FOLDED_NUMBERS[packet.type], frame.tree)
    if packet.type == "nack" then
        numbers.expected_psn = (numbers.last + 1) % WORD
        frame:note("code", flags.closing == 1 and 0x11 or 0x0D)
        frame:note("nack_psn", numbers.expected_psn)
        frame:note("expected_psn", numbers.expected_psn)
    end
    return packet, numbers
end

local function read_suet(frame)
    if frame.encapsulation == "ufh32" then frame:read("the entropy", "entropy:16", frame.tree) end
    local packet, numbers = (frame.encapsulation == "ufh16" and read_folded or read_general)(frame)
    local psn = numbers.psn or numbers.expected_psn or numbers.clear_psn
    if packet.type == "ack" then
        psn = (numbers.cack_psn + numbers.ack_offset) % WORD
        frame:note("ack_psn", psn)
    end
    frame.heading = ("%s 0x%x"):format(packet.type, psn)
    if packet.chain then packet.chain(frame) end
end

-- SUE and SUE Lite --------------------------------------------------------------------------------

local TAGGED_OPCODES = {[0] = 2, 1, 3, 4}

-- A tagged control is one little-endian number.
local function read_tagged(control, range, layout, tree, prefix)
    return unpack_fields(control:reverse(), layout, tree, prefix, function() return range end)
end

-- UALink over Ethernet has SUE-T's headers as its controls, with UPLI's fields in their extensions.
local UALOE_REQUEST = [[ac:1 _:1 opcode:6 version:2 _:1 ie:1 _:8 length:12 high:2 ehl:2 address:60
    cmd:6 vc:2 masked:1 poison:4 tag:11 attr:8 meta_data:8 asi:2 len:6 word:4 _:12]]
local UALOE_RESPONSE = [[_:2 kind:6 version:2 code:6 ehl:2 length:14
    status:4 vc:2 offset:2 last:1 poison:4 tag:11 _:8]]
local UPLI_OPCODES = {[0x28] = 1, [0x29] = 1, [0x30] = 4, [0x32] = 3}

local function read_ualoe(control, range, layout, tree, prefix)
    local function range_of(at, size) return range(at, size) end
    return unpack_fields(control, layout, tree, prefix, range_of)
end

-- What a chain's commands may be, in the order in which that is tried. Nothing on the wire says.
local CHAINS = {
    {
        type = "request", mapping = "ualoe", entry = "command",
        fits = function(vc, control, size)
            if vc ~= 0 or #control ~= 20 then return false end
            local head = unpack_fields(control, UALOE_REQUEST)
            local opcode = head.cmd < 0x20 and 2 or UPLI_OPCODES[head.cmd] or 0x32
            return head.ac + head.version + head.high == 0 and head.ehl == 2
                and (head.opcode == opcode or head.opcode == 0x31)
                and size == (head.opcode == 2 and 0 or head.length)
        end,
        read = function(_, control, range, _, tree)
            local head = read_ualoe(control, range, UALOE_REQUEST, tree, "command.")
            return transaction(head.opcode, head.length, head.address)
        end,
    },
    {
        type = "response", mapping = "ualoe", entry = "response",
        fits = function(vc, control, size)
            if vc ~= 1 or #control ~= 8 then return false end
            local head = unpack_fields(control, UALOE_RESPONSE)
            return head.kind == 2 and head.version == 0 and head.ehl == 1
                and size == head.length and size % 64 == 0
        end,
        read = function(_, control, range, size, tree)
            local head = read_ualoe(control, range, UALOE_RESPONSE, tree, "response.")
            return ("status %d, %d bytes"):format(head.status, size)
        end,
    },
    {
        type = "request", mapping = "tagged", entry = "command",
        fits = function(vc, control) return vc == 0 and (#control == 12 or #control == 20) end,
        read = function(frame, control, range, size, tree)
            local layout = "detail:8 tag:24 _:2 more:1 signed:1 poison:1 op:2 address:57"
            if #control == 20 then layout = "extra:64 " .. layout end
            local request = read_tagged(control, range, layout, tree, "command.")
            local opcode = TAGGED_OPCODES[request.op]
            local length = request.op == 0 and request.detail + 1 or size
            frame:note("command.opcode", opcode, tree)
            frame:note("command.length", length, tree)
            return transaction(opcode, length, request.address)
        end,
    },
    {
        type = "response", mapping = "tagged", entry = "response",
        fits = function(vc, control) return vc == 1 and #control == 6 end,
        read = function(_, control, range, size, tree)
            local layout = "piece:8 _:3 more:1 status:4 tag:24 address:8"
            local response = read_tagged(control, range, layout, tree, "response.")
            return ("%s, %d bytes"):format(STATUSES[response.status] or "error", size)
        end,
    },
    {
        type = "opaque", entry = "command",
        fits = function() return true end,
        read = function(frame, control, _, size, tree)
            frame:note("command.length", size, tree)
            return ("%d control and %d data bytes"):format(#control, size)
        end,
    },
}
local PREFIX = "more:1 _:2 words:4 size:9"

-- The first of CHAINS that fits every command, or nil if there are no commands.
local function kind_of_chain(frame, vc)
    local from, commands = frame.at, {}
    repeat
        local prefix = frame:read("a command's prefix", PREFIX)
        if #commands == 0 and prefix.more + prefix.words + prefix.size == 0 then return nil end
        local control = frame:take(2 * prefix.words, "a command's control")
        frame:take(prefix.size + prefix.size % 2, "a command's data")
        commands[#commands + 1] = {control = control, size = prefix.size}
    until prefix.more == 0
    frame.at = from
    for _, kind in ipairs(CHAINS) do
        local fits = true
        for _, each in ipairs(commands) do
            fits = fits and kind.fits(vc, each.control, each.size)
        end
        if fits then return kind end
    end
end

local function read_sue_chain(frame, vc, bare_type)
    local kind = kind_of_chain(frame, vc)
    frame:note("type", kind and kind.type or bare_type)
    frame.heading = ("%s vc %d"):format(frame.notes.type, vc)
    if not kind then return end
    if kind.mapping then frame:note("mapping", kind.mapping) end
    frame:read_chain(kind.entry, math.huge, function(tree)
        local prefix = frame:read("a command's prefix", PREFIX)
        local range = frame:range(frame.at, 2 * prefix.words)
        local control = frame:read_bytes(kind.entry .. ".control", 2 * prefix.words, 2, tree)
        local summary = kind.read(frame, control, range, prefix.size, tree)
        frame:read_bytes(kind.entry .. ".data", prefix.size, 2, tree)
        return prefix.more == 1, summary
    end)
end

local function read_sue(frame)
    local layout = "version:2 op:2 _:1 retx:1 xpu:10 npsn:16 vc:2 _:4 partition:10 apsn:16"
    local header = frame:read("the reliability header", layout, frame.tree)
    if header.version ~= 0 then refuse("unknown SUE version %d", header.version) end
    if header.op > 2 then refuse("unknown op %d in the reliability header", header.op) end
    read_sue_chain(frame, header.vc, ({[0] = "empty", "ack", "nack"})[header.op])
end

-- Encapsulations ----------------------------------------------------------------------------------

local function masked(bytes, at, mask)
    return bytes:sub(1, at) .. string.char(bit.band(bytes:byte(at + 1), mask)) .. bytes:sub(at + 2)
end

-- What SUE-T's CRC covers, if it starts at `stop`: no VLAN tag, and nothing that a switch changes.
local function covered(frame, stop)
    if frame.encapsulation == "udp" then
        local addresses_to_length = frame:slice(frame.payload - 16, frame.payload - 2)
        return addresses_to_length .. "\0\0" .. frame:slice(frame.payload, stop)
    end
    local bytes = frame:slice(0, 12) .. frame:slice(frame.inner - 2, stop)
    if frame.encapsulation == "esun" then return masked(masked(bytes, 14, 0xE0), 17, 0x0F) end
    return masked(frame.encapsulation == "ufh32" and masked(bytes, 6, 0x0F) or bytes, 7, 0)
end

local function looks_like_sue(frame, limit)
    local start = frame:slice(frame.payload, limit) .. "\255\255\255\255"
    if frame.encapsulation == "ufh16" then
        return bits(frame.bytes, 8, 24) + bits(frame.bytes, 48, 4) + bits(frame.bytes, 64, 16) == 0
    end
    local behind_entropy = frame.encapsulation == "ufh32" and PACKETS[bits(start, 16, 9)]
    return start:byte() < 0x30 and not behind_entropy
end

-- The transport of a frame that ends at `limit`, and whether its CRC is right; nil if unknown.
local function judge(frame, limit)
    local stop, crc_ok = limit - 4, false
    if stop > frame.payload then
        local crc = bits(frame.bytes, 8 * stop, 32)
        if crc == crc32c(frame:slice(frame.payload, stop)) then return "sue", true end
        if frame.encapsulation ~= "ufh16" or bits(frame.bytes, 8, 9) ~= REQUEST then
            crc_ok = crc == crc32c(covered(frame, stop))
        elseif stop >= frame.payload + 2 then
            frame.hidden_psn = hidden_psn(covered(frame, stop), crc)
            if bits(frame.bytes, 19, 1) == 0 then return "sue-t", nil end
            crc_ok = frame.hidden_psn == folded_state(frame)
        end
    end
    return not crc_ok and looks_like_sue(frame, limit) and "sue" or "sue-t", crc_ok
end

local FCS_VERDICTS = {[0] = "good", [0xAAAAAAAA] = "poisoned"} -- by the difference
local usually_fcs -- whether a frame of this capture has shown that it keeps the FCS
function podlink.init() usually_fcs = false end

-- Takes the FCS off the frame's end, if a checksum, or else the capture, shows that it has one.
local function read_fcs(frame)
    local size = #frame.bytes
    local sent = bit.bswap(bits(frame.bytes, 8 * (size - 4), 32))
    local verdict = FCS_VERDICTS[xor(sent, crc32(frame:slice(0, size - 4)))]
    local function crc_ends_at(limit) return frame.payload and select(2, judge(frame, limit)) end
    if verdict or frame.limit == size - 4 or crc_ends_at(size - 4) then
        usually_fcs = true
    elseif not usually_fcs or crc_ends_at(frame.limit) then
        return
    end
    frame.limit = math.min(frame.limit, size - 4)
    frame.tree:add(fields.fcs, frame:range(size - 4, 4), verdict or "bad")
    if verdict ~= "good" then frame.tree:add_proto_expert_info(DAMAGED, "The FCS is not good") end
end

local FORM = "version:1 _:3 kind:3 multicast:1 "
local UFH = {
    ufh16 = FORM .. "_:24 destination:16 _:4 marker:4 dscp:6 ecn:2 _:16 source:16",
    ufh32 = FORM .. "_:8 destination:32 hop_limit:4 marker:4 dscp:6 ecn:2 source:32",
}

local function read_network(frame)
    local header = {}
    if frame.encapsulation == "esun" then
        local range = frame:range(frame.inner, math.min(4, #frame.bytes - frame.inner))
        local tree = frame.tree:add(fields.esun, range)
        local layout = "rev:2 flow_valid:1 cos:3 ecn:2 flow_label:16 ttl:4 user:2 reserved:2"
        header = frame:read("the ESUN header", layout, tree, "esun.")
    elseif UFH[frame.encapsulation] then
        frame.at = 0
        local tree = frame.tree:add(fields.ufh, frame:range(0, 12))
        header = frame:read("the UFH", UFH[frame.encapsulation], tree, "ufh.")
        if header.version ~= 0 or header.kind ~= 1 or header.marker ~= 2 then
            refuse("unknown form of UFH")
        end
        frame.at = frame.inner
    end
    return header
end

local function read_transport(frame)
    if frame.whole then read_fcs(frame) end
    if frame.whole and frame.is_lite then frame:note("transport", "sue-lite") end
    local header = read_network(frame)
    if not frame.whole then refuse("the capture kept only %d of its bytes", #frame.bytes) end
    if frame.is_lite then
        if frame.encapsulation ~= "ufh16" then refuse("SUE Lite has the 16-bit form of UFH") end
        frame:note("vc", header.dscp % 4)
        return read_sue_chain(frame, header.dscp % 4, "empty")
    end
    local transport, crc_ok = judge(frame, frame.limit)
    frame:note("transport", transport)
    if crc_ok ~= nil then frame:note("crc_ok", crc_ok and 1 or 0) end
    if crc_ok == false then
        frame.tree:add_proto_expert_info(DAMAGED, "The transport CRC is wrong")
    end
    if (header.rev or 0) ~= 0 then refuse("unknown ESUN revision %d", header.rev) end
    frame.limit = frame.limit - 4;
    (transport == "sue" and read_sue or read_suet)(frame)
end

local CC_UPDATE = "\255\254\250\122\203" -- the opcode, then the company ID

local function read_cc_update(frame)
    if frame.whole then read_fcs(frame) end
    frame:take(#CC_UPDATE, "a CC_Update")
    local update = frame:read("a CC_Update", "bank:8" .. (" consumed:20"):rep(16), frame.tree)
    frame:note("type", "cc_update")
    if update.bank ~= 1 and update.bank ~= 2 then refuse("unknown bank %d", update.bank) end
    frame:note("first_vc", 16 * (update.bank - 1))
    frame.heading = "CC_Update"
end

-- Registration ------------------------------------------------------------------------------------

local MAC_CONTROL = 0x8808
local ethertypes, ports = DissectorTable.get("ethertype"), DissectorTable.get("udp.port")
local mac_control = ethertypes:get_dissector(MAC_CONTROL)
local destination = Field.new("eth.dst")
local numbers = {}

-- The frame round `tvb`. UFH and the CRCs need the bytes that Wireshark has read already.
local function frame_of(tvb, pinfo)
    local address = select(-1, nil, destination())
    if not address then return nil end
    local source, origin = address.source, address.offset
    local frame = setmetatable({tvb = source, origin = origin, notes = {}, summary = ""}, Frame)
    frame.bytes, frame.whole = source:raw(origin), pinfo.caplen == pinfo.len
    frame.inner = tvb:offset() - origin
    frame.at, frame.limit = frame.inner, frame.inner + tvb:len()
    local ethertype = bits(frame.bytes, 8 * frame.inner - 16, 16)
    if pinfo.dst_port == numbers.udp_port and pinfo.port_type ~= 0 then
        frame.encapsulation, frame.payload = "udp", frame.inner
    elseif pinfo.port_type ~= 0 then
        return nil
    elseif ethertype == MAC_CONTROL then
        frame.encapsulation = "mac-control"
    elseif ethertype == numbers.ethertype then
        frame.encapsulation, frame.payload = "esun", frame.inner + 4
    else
        frame.encapsulation = bits(frame.bytes, 1, 1) == 1 and "ufh16" or "ufh32"
        frame.is_lite = ethertype ~= numbers.ufh_ethertype
        frame.payload = not frame.is_lite and frame.inner or nil
    end
    return frame
end

function podlink.dissector(tvb, pinfo, tree)
    local frame = frame_of(tvb, pinfo)
    if not frame then return 0 end
    local is_control = frame.encapsulation == "mac-control"
    if is_control and frame:slice(frame.at, frame.at + #CC_UPDATE) ~= CC_UPDATE then
        pcall(function() mac_control:call(tvb, pinfo, tree) end) -- it marks a short frame itself
        return tvb:len()
    end
    frame.tree = tree:add(podlink, tvb())
    frame:note("encapsulation", frame.encapsulation)
    local ok, failure = pcall(is_control and read_cc_update or read_transport, frame)
    if not ok then
        if type(failure) ~= "table" then error(failure) end
        frame.tree:add_proto_expert_info(MALFORMED, "Cannot decode: " .. failure.text)
        frame.summary = "cannot decode: " .. failure.text
    end
    pinfo.cols.protocol = (frame.notes.transport or frame.encapsulation):upper()
    local joint = frame.heading and frame.summary ~= "" and ": " or ""
    pinfo.cols.info = (frame.heading or "") .. joint .. frame.summary
    return tvb:len()
end

local function register()
    for name, number in pairs(numbers) do
        (name == "udp_port" and ports or ethertypes):remove(number, podlink)
    end
    numbers = {udp_port = podlink.prefs.udp_port}
    ports:add(numbers.udp_port, podlink)
    for _, name in ipairs({"ethertype", "ufh_ethertype", "lite_ethertype"}) do
        numbers[name] = tonumber((podlink.prefs[name]:gsub("^0[xX]", "")), 16)
        if numbers[name] then ethertypes:add(numbers[name], podlink) end
    end
end

ethertypes:add(MAC_CONTROL, podlink)
podlink.prefs_changed = register
register()
