"""Which partition a task belongs to: the one that Kafka's default partitioner gives its id."""

from struct import unpack_from

_MULTIPLIER = 0x5BD1E995
_SEED = 0x9747B28C
_32_BITS = 0xFFFFFFFF


def partition_for(task: str, partitions: int) -> int:
    """MurmurHash2 of the UTF-8 id, made positive, modulo the partition count."""
    key = task.encode()
    whole_words, spare_bytes = divmod(len(key), 4)
    state = _SEED ^ len(key)
    for word in unpack_from(f"<{whole_words}I", key):
        word = word * _MULTIPLIER & _32_BITS
        state = (state * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER) & _32_BITS
    if spare_bytes:
        state = (state ^ int.from_bytes(key[-spare_bytes:], "little")) * _MULTIPLIER & _32_BITS
    state = (state ^ state >> 13) * _MULTIPLIER & _32_BITS
    return ((state ^ state >> 15) & 0x7FFFFFFF) % partitions
