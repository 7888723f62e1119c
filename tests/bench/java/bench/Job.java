package bench;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** One command of the protocol in tests/bench/workers.py. */
record Job(String verb, Map<String, String> fields) {
  static Job parse(String line) {
    List<String> words = List.of(line.split(" "));
    Map<String, String> fields = new HashMap<>();
    for (String word : words.subList(1, words.size())) {
      String[] parts = word.split("=", 2);
      fields.put(parts[0], parts[1]);
    }
    return new Job(words.get(0), fields);
  }

  String text(String field) {
    return fields.get(field);
  }

  int number(String field) {
    return Integer.parseInt(text(field));
  }

  double decimal(String field) {
    return Double.parseDouble(text(field));
  }

  boolean flag(String field) {
    return text(field).equals("1");
  }

  String name(int caller) {
    return text("prefix") + caller % number("names");
  }
}
