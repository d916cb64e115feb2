// Shows one path of the tree. Entries are numbered depth first, and each names its parent's number.
const main = document.querySelector("main");
const entries = [...main.querySelectorAll(":scope > article")];
const parents = entries.map((entry) => Number(entry.dataset.parent));
const lastChild = new Map(parents.map((parent, child) => [parent, child]));
const links = [...document.querySelectorAll(".tree a")];
const numberOf = (hash) => (/^#e\d+$/.test(hash) ? Number(hash.slice(2)) : -1);

function pathTo(leaf) {
  const path = new Set();
  for (let at = leaf; at >= 0; at = parents[at]) path.add(at);
  return path;
}

const current = pathTo(Number(main.dataset.leaf));

function show() {
  const picked = numberOf(location.hash);
  if (!entries[picked]) return;
  if (entries[picked].hidden) {
    let leaf = picked;
    while (lastChild.has(leaf)) leaf = lastChild.get(leaf);
    const path = current.has(picked) ? current : pathTo(leaf);
    entries.forEach((entry, number) => (entry.hidden = !path.has(number)));
  }
  for (const link of links) {
    const number = numberOf(link.getAttribute("href"));
    link.classList.toggle("on", !entries[number].hidden);
    link.classList.toggle("picked", number === picked);
  }
  entries[picked].scrollIntoView();
}

addEventListener("hashchange", show);
show();

document.querySelector("nav input").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const link of links) {
    const text = entries[numberOf(link.getAttribute("href"))].textContent.toLowerCase();
    link.hidden = !words.every((word) => text.includes(word));
  }
});

document.querySelector("nav button").addEventListener("click", ({ target }) => {
  const open = target.getAttribute("aria-pressed") !== "true";
  target.setAttribute("aria-pressed", open);
  for (const details of main.querySelectorAll("details")) details.open = open;
});
