// The list of changed cases. Only a page of rows is drawn, and a case's body only once it is
// opened, so the size of the run barely matters. Users' text goes in through textContent alone.

const FIRST_ROWS = 10;
const MORE_ROWS = 100;
const MOST_PRINTED_OPEN = 200; // further blocked cases are printed as one line each

const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
const spelled = (count) => count.toLocaleString("en-US");

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// Returns the element that holds each field's text, by the field's name.
function addFields(list, fields) {
  const texts = new Map(fields.map(([name, text]) => [name, element("dd", text)]));
  for (const [name, text] of texts) list.append(element("dt", name), text);
  return texts;
}

function fieldsOf(side) {
  return [...(side?.recorded ?? []), ...(side?.message ? [["failure message", side.message]] : [])];
}

function fillSide(panel, side, unpaired) {
  const fields = fieldsOf(side);
  const gap = unpaired ? "unpaired" : !side ? "absent" : fields.length ? "" : "empty";
  for (const reason of panel.querySelectorAll("[data-when]")) {
    if (reason.dataset.when !== gap) reason.remove();
  }
  return addFields(panel.querySelector("dl"), fields);
}

function fillRerun(panel, command) {
  if (!command) return panel.remove();
  const text = addFields(panel.querySelector("dl"), [["rerun", command]]).get("rerun");
  text.replaceChildren(...wrappable(command));
  const button = panel.querySelector("button");
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(text);
      button.textContent = "Now press Ctrl+C";
    }
  });
}

function bodyOf(item) {
  const body = copyOf("case-body");
  if (item.input) addFields(body.querySelector(".input"), [["input", item.input]]);
  const before = fillSide(body.querySelector(".baseline"), item.baseline, item.unpaired);
  const after = fillSide(body.querySelector(".candidate"), item.candidate, false);
  for (const [name] of item.candidate?.recorded ?? []) {
    const isNumber = /^-?[\d,.]+(e[-+]\d+)?$/.test(after.get(name).textContent);
    if (before.has(name) && !isNumber) markDifferences(before.get(name), after.get(name));
  }
  if (!body.querySelector(".side del, .side ins")) body.querySelector(".differences").remove();
  fillRerun(body.querySelector(".rerun"), item.rerun);
  return body;
}

// A long name may wrap where its parts join, rather than inside a word.
function wrappable(name) {
  return name.split(/(?<=[_/:])|(?=\[)/).flatMap((part) => [part, element("wbr", "")]);
}

function rowOf(item, open = false) {
  const row = copyOf("case-row");
  row.classList.add(item.kind === "fixed" ? "good" : "bad");
  const glimpse = (item.input ?? item.candidate?.message ?? "").slice(0, 200);
  const parts = {
    badge: [item.kind],
    key: wrappable(item.key),
    glimpse: [[item.summary, glimpse].filter(Boolean).join(" \u00b7 ")],
    category: wrappable(item.category),
  };
  for (const [name, nodes] of Object.entries(parts)) row.querySelector(`.${name}`).append(...nodes);
  const fill = () => row.querySelector(".case-body") ?? row.append(bodyOf(item));
  row.addEventListener("toggle", fill);
  row.open = open;
  if (open) fill();
  return row;
}

function searchText(item) {
  const sides = [item.baseline, item.candidate].flatMap(fieldsOf).map(([, text]) => text);
  return [item.key, item.category, item.summary, item.input, ...sides].join("\n").toLowerCase();
}

function addOptions(select, groups, field) {
  const counts = new Map();
  for (const group of groups) {
    counts.set(group[field], (counts.get(group[field]) ?? 0) + group.cases.length);
  }
  for (const [name, count] of counts) {
    select.add(new Option(`${name} (${spelled(count)})`, name));
  }
}

// An id, with or without the name of its eval around it.
function hasId(item, text) {
  const key = item.key.toLowerCase();
  return key === text || key.endsWith(`[${text}]`) || key.endsWith(`/${text}`);
}

function browse(groups) {
  const filters = { search: byId("search"), category: byId("category"), kind: byId("kind") };
  const [list, more, printed] = ["case-list", "more", "printed-cases"].map(byId);
  const items = groups.flatMap(({ cases, ...group }) => cases.map((c) => Object.assign(c, group)));
  let matching = items;
  let opened; // the case that the address names

  function writeAddress() {
    const fields = Object.entries(filters).map(([name, control]) => [name, control.value]);
    if (opened) fields.push(["case", opened.key], ["in", opened.category]);
    const address = new URLSearchParams(fields.filter(([, value]) => value));
    history.replaceState(null, "", `#${address}`);
  }

  function readAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    for (const [name, control] of Object.entries(filters)) {
      control.value = address.get(name) ?? "";
      if (control.selectedIndex < 0) control.value = "";
    }
    const named = items.filter((item) => item.key === address.get("case"));
    opened = named.find((item) => item.category === address.get("in")) ?? named[0];
    filter();
    const row = list.querySelector("[open]");
    row?.firstElementChild.focus({ preventScroll: true });
    if (location.hash.includes("=")) (row ?? byId("cases")).scrollIntoView();
  }

  function draw(rows) {
    const drawn = list.childElementCount;
    for (const item of matching.slice(drawn, drawn + rows)) {
      const row = list.appendChild(rowOf(item, item === opened));
      row.addEventListener("toggle", () => {
        if (row.open || item === opened) opened = row.open ? item : undefined;
        writeAddress();
      });
    }
    const shown = list.childElementCount;
    more.hidden = shown === matching.length;
    byId("count").textContent = shown
      ? `Showing ${spelled(shown)} of ${spelled(matching.length)}`
      : "No case matches.";
  }

  function filter() {
    const text = filters.search.value.trim().toLowerCase();
    const words = text.split(/\s+/).filter(Boolean);
    matching = items.filter(
      (item) =>
        ["category", "kind"].every((name) => [item[name], ""].includes(filters[name].value)) &&
        words.every((word) => (item.searchText ??= searchText(item)).includes(word)),
    );
    if (!matching.includes(opened)) opened = undefined;
    // A linked case comes first if it would otherwise not be drawn.
    const linked = matching.indexOf(opened) >= FIRST_ROWS ? opened : undefined;
    const first = new Set(matching.filter((item) => item === linked || hasId(item, text)));
    matching = [...first, ...matching.filter((item) => !first.has(item))];
    list.replaceChildren();
    draw(FIRST_ROWS);
  }

  // Paper holds every case behind a block, whatever the filters say, and then those in view.
  function preparePrint() {
    const blocked = items.filter((item) => item.blocks);
    const rows = blocked.map((item, at) => rowOf(item, at < MOST_PRINTED_OPEN));
    [...list.children].forEach((row, at) => {
      if (!matching[at].blocks) rows.push(rowOf(matching[at], row.open));
    });
    printed.replaceChildren();
    for (const row of rows) printed.append(row);
  }

  addOptions(filters.category, groups, "category");
  addOptions(filters.kind, groups, "kind");
  for (const control of Object.values(filters)) {
    control.addEventListener("input", () => {
      filter();
      writeAddress();
    });
  }
  more.addEventListener("click", () => {
    const last = list.lastElementChild;
    draw(MORE_ROWS);
    last.nextElementSibling.firstElementChild.focus();
  });
  for (const link of document.querySelectorAll('a[href^="#category="]')) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      history.pushState(null, "", link.hash);
      readAddress();
      list.querySelector("summary")?.focus({ preventScroll: true });
    });
  }
  addEventListener("hashchange", readAddress);
  addEventListener("beforeprint", preparePrint);
  addEventListener("afterprint", () => printed.replaceChildren());
  byId("case-browser").hidden = false;
  readAddress();
}

if (byId("case-data")) browse(JSON.parse(byId("case-data").textContent));
