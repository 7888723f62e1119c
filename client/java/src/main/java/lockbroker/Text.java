package lockbroker;

import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CodingErrorAction;
import java.nio.charset.StandardCharsets;

/** Bounds text that the application did not write for the broker. */
final class Text {
  private Text() {}

  /** As many whole characters as fit in this many bytes of UTF-8. */
  static String cut(String text, int bytes) {
    CharBuffer rest = CharBuffer.wrap(text);
    StandardCharsets.UTF_8.newEncoder().onMalformedInput(CodingErrorAction.REPLACE)
        .encode(rest, ByteBuffer.allocate(bytes), true);
    return text.substring(0, rest.position());
  }
}
