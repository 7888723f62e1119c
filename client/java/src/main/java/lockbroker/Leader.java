package lockbroker;

/** The holder of an election's lock. Its fence rises with each term. */
public record Leader(String label, long fence) {}
