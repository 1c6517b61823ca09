import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Random;
import java.util.Set;
import weka.classifiers.Classifier;
import weka.core.Instances;

/**
 * Cross-validates a Weka 3.6 classifier, with bag m in fold m % FOLDS.
 *
 * Arguments: ARFF FOLDS CLASSIFIER [OPTION...]. Prints for each fold the processor seconds of the
 * fit and the predictions, the bags that were right, the number of starts, and for Diverse Density
 * the training loss. The time is this thread's, so it leaves out start-up, reading, the JIT
 * compiler and the garbage collector.
 */
public class WekaFolds {
  public static void main(String[] arguments) throws Exception {
    Instances bags = new Instances(Files.newBufferedReader(Path.of(arguments[0])));
    bags.setClassIndex(2);
    int folds = Integer.parseInt(arguments[1]);
    String name = arguments[2];
    ThreadMXBean clock = ManagementFactory.getThreadMXBean();
    for (int fold = 0; fold < folds; fold++) {
      Instances train = new Instances(bags, 0), test = new Instances(bags, 0);
      for (int m = 0; m < bags.numInstances(); m++) {
        (m % folds == fold ? test : train).add(bags.instance(m));
      }
      String[] options = Arrays.copyOfRange(arguments, 3, arguments.length);
      Classifier model = Classifier.forName("weka.classifiers.mi." + name, options);
      long started = clock.getCurrentThreadCpuTime();
      model.buildClassifier(train);
      int right = 0;
      for (int m = 0; m < test.numInstances(); m++) {
        if (model.classifyInstance(test.instance(m)) == test.instance(m).classValue()) right++;
      }
      double seconds = (clock.getCurrentThreadCpuTime() - started) / 1e9;
      int starts = name.equals("MIDD") ? inLargestBags(train) : inThreeDrawnBags(train);
      double loss = name.endsWith("DD") ? loss(model, train) : 0;
      System.out.println(seconds + " " + right + " " + starts + " " + loss);
    }
  }

  /** Minus the log-likelihood of the bags' labels. */
  static double loss(Classifier model, Instances bags) throws Exception {
    double total = 0;
    for (int m = 0; m < bags.numInstances(); m++) {
      double[] probabilities = model.distributionForInstance(bags.instance(m));
      total -= Math.log(probabilities[(int) bags.instance(m).classValue()]);
    }
    return total;
  }

  static int positiveSize(Instances bags, int m) {
    return (int) bags.instance(m).classValue() * bags.instance(m).relationalValue(1).numInstances();
  }

  /** MIDD starts from every instance of the largest positive bags. */
  static int inLargestBags(Instances bags) {
    int largest = 0, total = 0;
    for (int m = 0; m < bags.numInstances(); m++) largest = Math.max(largest, positiveSize(bags, m));
    for (int m = 0; m < bags.numInstances(); m++) if (positiveSize(bags, m) == largest) total += largest;
    return total;
  }

  /** MIEMDD starts from every instance of three positive bags, drawn with seed 1. */
  static int inThreeDrawnBags(Instances bags) {
    Random random = new Random(1);
    Set<Integer> drawn = new HashSet<>();
    while (drawn.size() < 3) {
      int m = random.nextInt(bags.numInstances() - 1);
      if (positiveSize(bags, m) > 0) drawn.add(m);
    }
    return drawn.stream().mapToInt(m -> positiveSize(bags, m)).sum();
  }
}
