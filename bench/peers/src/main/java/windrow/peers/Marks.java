package windrow.peers;

/** The lines whose arrival the harness times. */
final class Marks {
    static void reading() {
        System.out.println("reading from the topic");
    }

    static void committed() {
        System.out.println("committed");
    }

    static void warmedUp() {
        System.out.println("warmed up");
    }
}
