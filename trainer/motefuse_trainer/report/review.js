"use strict";
// The reader's marks on a log with no labels, and the file of events that they make.
// Each entry of the list has `real`, which is true, false, or undefined until it is reviewed.
const Review = (() => {
  const { element } = Charts;
  const quoted = (text) => `"${text.replaceAll('"', '""')}"`;

  function choices(entry, name, onChange) {
    const choice = (words, real) => {
      const input = element("input", { type: "radio", name, checked: entry.real === real });
      input.onchange = () => {
        entry.real = real;
        onChange();
      };
      return element("label", {}, input, words);
    };
    return element("div", { className: "choices", role: "radiogroup", ariaLabel: "Was it real?" }, choice("Real", true), choice("Not real", false));
  }

  // The spans of the real entries of one recording, with those that overlap joined.
  function markedSpans(entries, recording) {
    const spans = [];
    for (const { start, end } of entries.filter((one) => one.real && one.recording === recording)) {
      if (start <= spans.at(-1)) spans.push(Math.max(end, spans.pop()));
      else spans.push(start, end);
    }
    return spans;
  }

  function progress(entries) {
    const count = (real) => entries.filter((one) => one.real === real).length;
    return `${count(true)} real, ${count(false)} not real, ${count(undefined)} not reviewed.`;
  }

  // Text that starts with a word, or with ./, is never taken for a spreadsheet's formula.
  function eventsFile(entries, recordings) {
    const several = new Set(recordings.map(({ name }) => name)).size > 1;
    const rows = entries.filter(({ real }) => real).map(({ recording, start, end, causes }) => {
      const { clock, name, channels } = recordings[recording];
      const note = causes.length ? `unusual ${causes.map((at) => channels[at].name).join(", ")}` : "marked in the report";
      return [clock.stamp(Math.floor(start)), clock.stamp(Math.ceil(end)), quoted(note), ...(several ? [quoted(`./${name}`)] : [])];
    });
    return [["start", "end", "note", ...(several ? ["log"] : [])], ...rows].map((row) => `${row.join(",")}\n`).join("");
  }

  function save(entries, recordings) {
    const file = new Blob([eventsFile(entries, recordings)], { type: "text/csv" });
    element("a", { href: URL.createObjectURL(file), download: "events.csv" }).click();
  }

  return { choices, markedSpans, progress, save };
})();
