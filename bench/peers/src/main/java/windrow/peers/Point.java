package windrow.peers;

/** One update. Parsers reuse it; it is public so that Flink serialises it as a POJO. */
public final class Point {
    public String series;
    public long time;
    public double value;
    /** What a JSON event adds to its histogram; NaN in other formats. */
    public double duration = Double.NaN;
}
