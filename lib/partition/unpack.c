/* A user's Protobuf message, decoded onto the record's arena. */
#include "partition/partition.h"

#include <protobuf-c/protobuf-c.h>

enum {
    FRAME_HEADER_BYTES = 5, /* a zero byte, which no message starts with, and the schema's id */
    MOST_STACK_BYTES = 256 * 1024,
    MOST_DECODED_BYTES = 256 * 1024 * 1024,
};

typedef struct decoding {
    wr_arena *arena;
    uintptr_t stack_start;
    const char *limit_passed;
    bool out_of_memory;
} decoding;

/* protobuf-c recurses without a limit, but allocates at each level: refusing here ends the descent. */
static void *allocate(void *user, size_t size) {
    decoding *state = user;
    if (state->stack_start - (uintptr_t)__builtin_frame_address(0) > MOST_STACK_BYTES)
        state->limit_passed = "is nested too deeply";
    else if (size > MOST_DECODED_BYTES || state->arena->bytes > MOST_DECODED_BYTES)
        state->limit_passed = "decodes to more than the limit of 256 MiB";
    if (state->limit_passed) return NULL;
    void *memory = wr_arena_allocate(state->arena, size);
    if (!memory) state->out_of_memory = true;
    return memory;
}

static void keep(void *, void *) {
}

static bool take_varint(wr_text *bytes, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; bytes->size > 0 && shift < 35; shift += 7) {
        uint8_t byte = (uint8_t)*bytes->data;
        *bytes = wr_span(bytes->data + 1, bytes->size - 1);
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

/* After the header come a count and that many message indexes, all zigzag varints. */
static bool skip_frame(wr_text *bytes) {
    if (bytes->size < FRAME_HEADER_BYTES) return false;
    *bytes = wr_span(bytes->data + FRAME_HEADER_BYTES, bytes->size - FRAME_HEADER_BYTES);
    uint64_t zigzag_count, index;
    if (!take_varint(bytes, &zigzag_count) || zigzag_count % 2) return false;
    for (uint64_t i = 0; i < zigzag_count / 2; i++)
        if (!take_varint(bytes, &index)) return false;
    return true;
}

wr_status wr_unpack(wr_partition *out, const wr_record *record, const ProtobufCMessageDescriptor *descriptor,
                    void *message) {
    wr_text bytes = record->value;
    if (!bytes.data) return wr_reject(out, "the record is a tombstone, not a Protobuf %s", descriptor->name);
    if (bytes.size > 0 && bytes.data[0] == 0 && !skip_frame(&bytes))
        return wr_reject(out, "the record starts like Schema Registry framing, but the frame is damaged");

    decoding state = {.arena = &out->context->arena, .stack_start = (uintptr_t)__builtin_frame_address(0)};
    ProtobufCAllocator allocator = {allocate, keep, &state};
    void *unpacked =
        protobuf_c_message_unpack(descriptor, &allocator, bytes.size, (const uint8_t *)bytes.data);
    if (state.out_of_memory) return out->failure = WR_NO_MEMORY;
    if (state.limit_passed) return wr_reject(out, "the Protobuf message %s", state.limit_passed);
    if (!unpacked) return wr_reject(out, "the record is not a Protobuf %s", descriptor->name);
    memcpy(message, &unpacked, sizeof unpacked);
    return WR_OK;
}
