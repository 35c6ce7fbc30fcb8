package windrow.peers;

/** One partition's records, in order. */
interface Aggregator {
    void add(byte[] key, byte[] value, long timestamp);

    /** Stores what is still open. */
    void finish();
}
