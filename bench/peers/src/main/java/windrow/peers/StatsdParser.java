package windrow.peers;

import java.util.function.Consumer;

/** Lines of the form name:INTEGER|c|#tags. */
final class StatsdParser extends Parser {
    @Override
    protected void read(byte[] value, Consumer<Point> out) {
        int at = 0;
        while (at < value.length) {
            int name = at;
            while (value[at] != ':') at++;
            int nameEnd = at;
            long amount = 0;
            while (value[++at] != '|') amount = amount * 10 + value[at] - '0';
            at += "|c|#".length();
            int tags = at;
            while (at < value.length && value[at] != '\n') at++;
            append(value, tags, at++);
            append('|');
            append(value, name, nameEnd);
            point.value = amount;
            emit(out);
        }
    }
}
