const number = (value) => Number(value.toPrecision(4)).toLocaleString("en", { maximumSignificantDigits: 4 });
const percent = (share) => `${share > 0 ? "+" : ""}${(100 * share).toFixed(1)}%`;

// A dot for each sample and a stroke at the mean, over the band that the tolerance allows.
function plot({ base, new: now, tolerance, verdict }) {
  const band = base ? [base.mean / (1 + tolerance), base.mean * (1 + tolerance)].sort((a, b) => a - b) : [];
  const values = [...band, ...(base?.samples ?? []), ...(now?.samples ?? [])].sort((a, b) => a - b);
  const [least, most] = [values[0], values.at(-1)];
  const x = (value) => 60 + 230 * (most > least ? (value - least) / (most - least) : 0.5);
  const side = (name, series, y, colour) =>
    series &&
    svg(
      "g",
      { class: colour },
      svg("text", { x: 0, y: y + 3 }, name),
      series.samples.map((sample) => svg("circle", { cx: x(sample), cy: y, r: 3 }, svg("title", {}, number(sample)))),
      svg("line", { x1: x(series.mean), x2: x(series.mean), y1: y - 7, y2: y + 7 }),
    );
  return svg(
    "svg",
    { class: "plot", role: "img", "aria-label": "Samples of the baseline and of this run" },
    base && svg("rect", { class: "tolerated", x: x(band[0]), width: x(band[1]) - x(band[0]), height: 40 }),
    side("baseline", base, 11, "soft"),
    side("this run", now, 29, tone(verdict)),
  );
}

function comparison(one) {
  const mean = (side) => (side ? `${number(side.mean)} ${one.unit}` : "–");
  const interval = one.interval && el("div", { class: "soft" }, one.interval.map(percent).join(" to "));
  return [
    [code(one.metric), el("div", { class: "soft" }, `${one.better} is better`)],
    [badge(one.verdict), one.soft && soft(" (soft)")],
    mean(one.base),
    mean(one.new),
    [one.change === null ? "–" : percent(one.change), interval],
    plot(one),
  ];
}

function benchmarks() {
  const cases = page.stages.flatMap((stage) =>
    stage.benchmarks.flatMap((benchmark) =>
      [...Map.groupBy(benchmark.comparisons, (one) => one.case)].map(([name, metrics]) => {
        const isBad = metrics.some(({ verdict }) => tone(verdict) === "red");
        return { name, metrics, isBad, about: dotted(stageName(stage), benchmark.hardware, counted(benchmark.runs, "run")) };
      }),
    ),
  );
  const headings = ["Metric", "Verdict", "Baseline", "This run", "Change, 95% interval", "Samples and tolerance"];
  const draw = ({ name, metrics, about }, place) =>
    card(fold([code(name), soft(about)], () => table(headings, metrics, 50, comparison), place < 5));
  return cases.length > 0 && list(cases.sort((a, b) => b.isBad - a.isBad), 20, draw);
}
