// Kafka Streams with exactly-once processing, a cached in-memory store, and Jackson on records.
// The logic is that of judging.py.

import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.databind.*;
import java.io.*;
import java.security.*;
import java.util.*;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.api.*;
import org.apache.kafka.streams.state.*;

public class StreamsPeer {
  record Interval(double value, double low, double high) {}
  record Profile(double error_rate, double hallucination_rate, double refusal_rate) {}
  record Curve(double[] edges, Interval[] bins) {}
  record Calibration(String model, String hash, double epoch, Curve curve, Profile profile) {}
  record Terms(double slope, double offset, Map<String, Double> answers) {}
  record Band(double score, double low, double high) {}
  record Fit(Map<String, Terms> models, Map<String, Map<String, Double>> confusion,
      double rest_score, double threshold, Band[] bands) {}
  record Space(Map<String, Double> priors) {}
  record Policy(Set<String> panel, List<String> options, double stale_after_s) {}
  record Weights(long version, long policy_version, Policy policy, List<Calibration> calibrations,
      Space space, Fit[] fits) {}

  record Vote(String type, String task, String domain, String agent, String model, String answer,
      double confidence, Interval confidence_interval, String calibration_curve_hash,
      double calibration_epoch, Profile model_error_profile_signature, double asked_at) {}
  @JsonFormat(shape = JsonFormat.Shape.ARRAY)
  record Held(String agent, String model, String answer, double confidence, String cited) {}
  record Weighed(String agent, String model, String answer, String status, double weight,
      double confidence, Interval confidence_interval, String calibration_curve_hash) {}
  record Statement(String level, String text) {}
  record Audit(boolean chosen, double probability) {}
  @JsonInclude(JsonInclude.Include.NON_NULL)
  record Outcome(String type, int v, String task, String domain, String question,
      List<String> options, String kind, int priority, Interval confidence, List<String> reasons,
      Statement statement, List<Weighed> votes, List<String> missing, List<String> claims,
      Audit audit, double threshold, long policy_version, long weights_version, double asked_at,
      double closed_at, String digest, String answer, String best_guess) {}

  static final ObjectMapper JSON =
      new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
  static final Held[] CLOSED = {};
  static final Map<String, String> DOUBTS = Map.of(
      "unknown", "a vote has no recognised calibration",
      "stale", "a vote's calibration is out of date",
      "low_confidence", "the confidence is below the threshold",
      "tie", "the leading answers are tied");

  public static void main(String[] arguments) throws IOException {
    String prefix = arguments[2];
    Weights weights = JSON.readValue(new File(arguments[3]), Weights.class);
    Properties settings = new Properties();
    settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, arguments[0]);
    settings.put(StreamsConfig.APPLICATION_ID_CONFIG, prefix);
    settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    settings.put(StreamsConfig.STATE_DIR_CONFIG, "state");
    // The usual advice for throughput; the default batch holds only ten outcomes.
    settings.put(StreamsConfig.producerPrefix("batch.size"), 262144);

    StreamsBuilder builder = new StreamsBuilder();
    builder.addStateStore(
        Stores.keyValueStoreBuilder(
                Stores.inMemoryKeyValueStore("cases"), Serdes.String(), json(Held[].class))
            .withCachingEnabled());
    String decisions = prefix + ".decisions", reviews = prefix + ".human-review";
    builder.stream(arguments[1], Consumed.with(Serdes.String(), json(Vote.class)))
        .filter((task, vote) -> "vote".equals(vote.type()))
        .processValues(() -> new Weigher(weights), "cases")
        .to((task, outcome, context) -> outcome.reasons().isEmpty() ? decisions : reviews,
            Produced.with(Serdes.String(), json(Outcome.class)));
    new KafkaStreams(builder.build(), settings).start();
  }

  static <T> Serde<T> json(Class<T> type) {
    ObjectReader reader = JSON.readerFor(type);
    ObjectWriter writer = JSON.writerFor(type);
    return Serdes.serdeFrom(
        (topic, value) -> {
          try { return writer.writeValueAsBytes(value); }
          catch (IOException error) { throw new UncheckedIOException(error); }
        },
        (topic, bytes) -> {
          try { return bytes == null ? null : reader.<T>readValue(bytes); }
          catch (IOException error) { throw new UncheckedIOException(error); }
        });
  }

  static class Weigher extends ContextualFixedKeyProcessor<String, Vote, Outcome> {
    final Weights weights;
    final Fit fit;
    final List<String> options;
    final double rivals;
    final Map<String, Calibration> curves = new HashMap<>();
    KeyValueStore<String, Held[]> cases;

    Weigher(Weights weights) {
      this.weights = weights;
      fit = weights.fits()[0];
      options = weights.policy().options();
      rivals = Math.log(options.size() - 1);
      weights.calibrations().forEach(each -> curves.put(each.hash(), each));
    }

    @Override public void init(FixedKeyProcessorContext<String, Outcome> context) {
      super.init(context);
      cases = context.getStateStore("cases");
    }

    @Override public void process(FixedKeyRecord<String, Vote> record) {
      Vote vote = record.value();
      Held[] held = cases.get(record.key());
      if (held != null && held.length == 0) return;
      if (!weights.policy().panel().contains(vote.agent())) return;
      if (held != null) for (Held each : held) if (each.agent().equals(vote.agent())) return;
      Calibration registered = curves.get(vote.calibration_curve_hash());
      boolean known = registered != null && registered.model().equals(vote.model())
          && registered.epoch() == vote.calibration_epoch()
          && registered.profile().equals(vote.model_error_profile_signature());
      held = held == null ? new Held[1] : Arrays.copyOf(held, held.length + 1);
      held[held.length - 1] = new Held(vote.agent(), vote.model(), vote.answer(),
          vote.confidence(), known ? vote.calibration_curve_hash() : null);
      boolean complete = held.length == weights.policy().panel().size();
      cases.put(record.key(), complete ? CLOSED : held);
      if (complete) context().forward(record.withValue(outcome(vote, held, record.timestamp() / 1e3)));
    }

    Outcome outcome(Vote last, Held[] held, double now) {
      Arrays.sort(held, Comparator.comparing(Held::agent));
      double[] scores = new double[options.size()], voices = new double[options.size()];
      List<Weighed> votes = new ArrayList<>();
      List<String> reasons = new ArrayList<>();
      for (Held each : held) {
        Weighed vote = weigh(each, scores, voices, now);
        votes.add(vote);
        String status = vote.status();
        if (!status.equals("calibrated") && !reasons.contains(status)) reasons.add(status);
      }
      int best = -1;
      double unclaimed = options.size(), second = Double.NEGATIVE_INFINITY, total = 0;
      for (int i = 0; i < scores.length; i++) {
        if (voices[i] == 0) continue;
        for (int j = 0; j < scores.length; j++) {
          if (voices[j] > 0) scores[i] += voices[j] * fit.confusion().get(options.get(j)).get(options.get(i));
        }
        double prior = weights.space().priors().get(options.get(i));
        scores[i] += Math.log(prior);
        unclaimed -= prior;
        if (best < 0 || scores[i] > scores[best]) best = i;
      }
      for (int i = 0; i < scores.length; i++) {
        if (voices[i] > 0) total += Math.exp(scores[i] - scores[best]);
        if (voices[i] > 0 && i != best) second = Math.max(second, scores[i]);
      }
      double rest = fit.rest_score() + Math.log(Math.max(unclaimed, 1e-4));
      double value = Math.min(Math.rint(1e6 / (total + Math.exp(rest - scores[best]))) / 1e6, 0.999999);
      Band band = fit.bands()[0];
      for (Band each : fit.bands()) if (each.score() <= value) band = each;
      Interval interval = new Interval(value, Math.min(band.low(), value), Math.max(band.high(), value));
      if (scores[best] - second < 0.05) reasons.add("tie");
      if (rest - rivals > scores[best] || value < fit.threshold()) reasons.add("low_confidence");
      String answer = options.get(best);
      boolean decided = reasons.isEmpty();
      String digest = digest(List.of(last.task(), last.domain(), answer, reasons, interval, votes,
          List.of(), fit.threshold(), weights.policy_version(), weights.version()));
      return new Outcome(decided ? "decision" : "review", 1, last.task(), last.domain(), "",
          options, "choice", 0, interval, reasons,
          statement(answer, interval.low(), reasons, votes), votes, List.of(), List.of(),
          new Audit(false, 0), fit.threshold(), weights.policy_version(), weights.version(),
          last.asked_at(), now, digest, decided ? answer : null, decided ? null : answer);
    }

    Weighed weigh(Held vote, double[] scores, double[] voices, double now) {
      String status = "unknown";
      double weight = 0;
      Interval interval = null;
      if (vote.cited() != null) {
        Calibration registered = curves.get(vote.cited());
        double age = (now - registered.epoch()) / weights.policy().stale_after_s();
        double share = age >= 1 ? Math.pow(0.5, age) : 1;
        status = age >= 1 ? "stale" : "calibrated";
        int found = Arrays.binarySearch(registered.curve().edges(), vote.confidence());
        interval = registered.curve().bins()[found >= 0 ? found + 1 : -found - 1];
        Terms terms = fit.models().get(vote.model());
        double odds = Math.log(interval.value() / (1 - interval.value())) + rivals;
        weight = share * (terms.slope() * odds + terms.offset() + terms.answers().get(vote.answer()));
        int place = options.indexOf(vote.answer());
        scores[place] += weight;
        voices[place] += share;
      }
      return new Weighed(vote.agent(), vote.model(), vote.answer(), status,
          Math.rint(weight * 1e4) / 1e4, vote.confidence(), interval, vote.cited());
    }
  }

  static Statement statement(String answer, double low, List<String> reasons, List<Weighed> votes) {
    String quoted = "\u201c" + answer + "\u201d";
    if (!reasons.isEmpty()) {
      String doubt = String.join(", and ", reasons.stream().map(DOUBTS::get).toList());
      if (low < 0.2) return new Statement("unknown", "The answer is not known: " + doubt + ".");
      return new Statement(
          "provisional", "The answer may be " + quoted + ", but " + doubt + ". Please confirm it.");
    }
    if (low >= 0.8) return new Statement("direct", "The answer is " + quoted + ".");
    String doubt = "similar cases may be right as little as " + Math.round(low * 100) + "% of the time";
    long dissent = votes.stream().filter(vote -> !vote.answer().equals(answer)).count();
    if (dissent > 0) doubt = dissent + " of " + votes.size() + " votes went elsewhere and " + doubt;
    return new Statement("qualified", "The answer is probably " + quoted + ", but " + doubt + ".");
  }

  static String digest(Object covered) {
    try {
      byte[] bytes = JSON.writeValueAsBytes(covered);
      return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(bytes));
    } catch (IOException | NoSuchAlgorithmException error) {
      throw new IllegalStateException(error);
    }
  }
}
