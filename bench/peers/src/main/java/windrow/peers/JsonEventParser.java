package windrow.peers;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.StreamReadFeature;
import java.io.IOException;
import java.util.function.Consumer;

/** One flat event a record, on Jackson's streaming parser. */
final class JsonEventParser extends Parser {
    private static final byte[] ROUTE = "route:".getBytes(), STATUS = ",status:".getBytes();
    private final JsonFactory factory =
            JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

    @Override
    protected void read(byte[] value, Consumer<Point> out) throws IOException {
        try (JsonParser json = factory.createParser(value)) {
            json.nextToken();
            for (String field = json.nextFieldName(); field != null; field = json.nextFieldName()) {
                json.nextToken();
                switch (field) {
                    case "time" -> point.time = json.getLongValue();
                    case "route" -> appendTag(ROUTE, json);
                    case "status" -> appendTag(STATUS, json);
                    case "bytes" -> point.value = json.getLongValue();
                    case "duration_ms" -> point.duration = json.getDoubleValue();
                    default -> json.skipChildren();
                }
            }
        }
        emit(out);
    }

    private void appendTag(byte[] label, JsonParser json) throws IOException {
        append(label, 0, label.length);
        char[] text = json.getTextCharacters();
        int start = json.getTextOffset(), end = start + json.getTextLength();
        for (int at = start; at < end; at++) append(text[at]);
    }
}
