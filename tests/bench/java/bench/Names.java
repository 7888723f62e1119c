package bench;

import java.util.Arrays;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.LongSupplier;

/** The order in which callers take the names of a job, by number. */
final class Names {
  private final Job job;
  private final int count;

  /** For each name, the sum of the weights up to it; null unless names are drawn by Zipf's law. */
  private final double[] weights;

  Names(Job job) {
    this.job = job;
    count = job.number("names");
    weights = job.flag("zipf") ? new double[count] : null;
    if (weights != null) {
      Arrays.setAll(weights, rank -> 1.0 / (rank + 1));
      Arrays.parallelPrefix(weights, Double::sum);
    }
  }

  LongSupplier of(int caller) {
    if (weights != null) {
      return this::draw;
    }
    int stride = job.number("all_callers");
    return new LongSupplier() {
      private long next = job.number("first_caller") + caller;

      @Override
      public long getAsLong() {
        long number = next % count;
        next += stride;
        return number;
      }
    };
  }

  private long draw() {
    double point = ThreadLocalRandom.current().nextDouble(weights[count - 1]);
    int found = Arrays.binarySearch(weights, point);
    return found >= 0 ? found : -found - 1;
  }
}
