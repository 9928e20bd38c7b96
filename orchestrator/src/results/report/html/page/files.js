// The section "Files", and the links to files in other sections.

// Links to a file of a stage. In a pipeline, each stage's files are in a folder with the stage's name.
function fileLink(stage, file, text = file) {
  const segments = file.split("/");
  if (page.is_pipeline) segments.unshift(stage.name);
  return html("a", { href: `./${segments.map(encodeURIComponent).join("/")}` }, text);
}

const artifactsOf = (test) => test.stage.files.by_test[test.index] ?? [];

function artifactLinks(test) {
  const links = artifactsOf(test).map((file) => fileLink(test.stage, file, file.replace(/^.*?\/artifacts\//, "")));
  return links.length > 0 && row(muted("Artifacts"), links);
}

// Maps each artifact to the test that wrote it.
function writersOfFiles(stage) {
  const writers = new Map();
  for (const [testIndex, files] of Object.entries(stage.files.by_test)) {
    for (const file of files) writers.set(file, testAt(stage, Number(testIndex)));
  }
  return writers;
}

function stageFiles(stage) {
  const traces = stage.profiles.flatMap(({ part, files }) => files.map((file) => `${part}/${file}`));
  const files = [...new Set([...traces, "report.json", "junit.xml", ...stage.files.listed])];
  const leftOut = Object.entries(stage.files.left_out);
  const leftOutCount = leftOut.reduce((sum, [, count]) => sum + count, 0);
  const counts = joinWithDots(
    countOf(files.length, "file"),
    traces.length > 0 && countOf(traces.length, "trace"),
    leftOutCount > 0 && `${formatCount(leftOutCount)} more not listed`,
  );

  function buildBody() {
    const writers = writersOfFiles(stage);
    function drawFile(file) {
      const test = writers.get(file);
      return html("p", {}, fileLink(stage, file), test && muted(" from ", html("a", { href: addressOf(test) }, test.id)));
    }
    const notes = leftOut.map(([part, count]) =>
      html("p", { class: "soft" }, `Not listed: ${countOf(count, "more file")} in `, fileLink(stage, `${part}/`)),
    );
    return [notes, pagedList(`files ${stage.name}`, files, 50, drawFile)];
  }
  return collapsible(`files ${stage.name}`, [html("span", {}, stage.name), muted(counts)], buildBody);
}

function filesSection() {
  return card(pagedList("stages with files", page.stages, 20, stageFiles));
}
