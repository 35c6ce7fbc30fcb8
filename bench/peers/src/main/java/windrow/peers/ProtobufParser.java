package windrow.peers;

import com.google.protobuf.CodedInputStream;
import com.google.protobuf.WireFormat;
import java.io.IOException;
import java.util.function.Consumer;

/** windrow's Metrics message, read in place: a generated class would copy each column. */
final class ProtobufParser extends Parser {
    private static final int SERIES = 16, SIZES = 17, INTEGERS = 18;

    @Override
    protected void read(byte[] value, Consumer<Point> out) throws IOException {
        CodedInputStream message = CodedInputStream.newInstance(value), sizes = null, integers = null;
        int at = 0, seriesSize = 0;
        for (int tag = message.readTag(); tag != 0; tag = message.readTag()) {
            int size = message.readRawVarint32(), start = message.getTotalBytesRead();
            switch (WireFormat.getTagFieldNumber(tag)) {
                case SERIES -> {
                    at = start;
                    seriesSize = size;
                }
                case SIZES -> sizes = CodedInputStream.newInstance(value, start, size);
                case INTEGERS -> integers = CodedInputStream.newInstance(value, start, size);
                default -> throw new IOException("the generator writes no field with tag " + tag);
            }
            message.skipRawBytes(size);
        }
        while (!integers.isAtEnd()) {
            int end = at + (sizes == null ? seriesSize : sizes.readUInt32());
            append(value, at, end);
            at = end;
            point.value = integers.readSInt64();
            emit(out);
        }
    }

    @Override
    String storedName(String name) {
        String[] parts = name.split("\0");
        int afterKey = name.indexOf('|') + 1;
        StringBuilder stored = new StringBuilder().append(name, 0, afterKey);
        for (int at = 1; at < parts.length; at += 2) {
            stored.append(parts[at]).append(':').append(parts[at + 1]);
            stored.append(at + 2 < parts.length ? ',' : '|');
        }
        return stored.append(parts[0], afterKey + 1, parts[0].length()).toString();
    }
}
