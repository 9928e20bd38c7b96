// What the reader has chosen and opened, which a reload or the Back button must not lose.
//
// All scripts in this folder are concatenated into one, with this file first and main.js last.
// The search, the filters and the chosen test are in the address, so that a link can lead to them.
// What is open, and how far each list is shown, is in the state of the history's entry.

const view = { choices: new URLSearchParams(), layout: {} };

function loadView() {
  // An address without "=" names a section.
  view.choices = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
  view.layout = history.state?.layout ?? {};
}

function saveView() {
  const choices = view.choices.toString();
  const section = location.hash.includes("=") ? "" : location.hash;
  const address = location.href.split("#")[0] + (choices ? `#${choices}` : section);
  try {
    history.replaceState({ layout: view.layout }, "", address);
  } catch {
    // A sandboxed frame has no history of its own, and browsers limit how often it may change.
  }
}

// An empty value removes the choice.
function choose(valuesByName) {
  for (const [name, value] of Object.entries(valuesByName)) {
    if (value) {
      view.choices.set(name, value);
    } else {
      view.choices.delete(name);
    }
  }
  saveView();
}

function remember(key, value) {
  view.layout[key] = value;
  saveView();
}
