package windrow.peers;

/** Runs one peer twice in the same JVM: on a short topic to warm it up, then on the timed one. */
public final class Main {
    private interface Peer {
        void run(Job job) throws Exception;
    }

    public static void main(String[] args) {
        if (args.length != 7) {
            System.err.println("usage: PEER FORMAT BROKERS JDBC_URL THREADS WARM_UP_TOPIC TOPIC");
            System.exit(2);
        }
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "error");
        try {
            Peer peer = peer(args[0]);
            int threads = Integer.parseInt(args[4]);
            peer.run(Job.describe(args[1], args[2], args[3], threads, args[5], "warm_up_rows"));
            Job timed = Job.describe(args[1], args[2], args[3], threads, args[6], "peer_rows");
            Marks.warmedUp();
            peer.run(timed);
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private static Peer peer(String name) {
        return switch (name) {
            case "flink-windowed" -> FlinkWindowed::run;
            case "flink-tuned" -> FlinkTuned::run;
            case "streams-store" -> job -> Streams.run(job, true);
            case "streams-tuned" -> job -> Streams.run(job, false);
            case "java-consumer" -> job -> PlainConsumer.run(job, PartitionMap::new);
            case "upsert-per-event" -> job -> PlainConsumer.run(job, UpsertPerEvent::new);
            default -> throw new IllegalArgumentException("no peer is called " + name);
        };
    }
}
