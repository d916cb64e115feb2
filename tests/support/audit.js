// Lists what makes a page hard to use. Contrast is that of WCAG 2, level AA.
() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (...layers) => {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
      byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const found = new Set();
  for (const element of document.querySelectorAll("body *")) {
    if (!element.checkVisibility()) continue;
    const name = element.outerHTML.slice(0, 100);
    if (element.matches("#scroller, #dock, #header") && element.scrollWidth > element.clientWidth) {
      found.add(`too wide: #${element.id}`);
    }
    const hasName = element.ariaLabel || element.labels?.length || element.textContent.trim();
    if (element.matches("a[href], button, input, select, textarea") && !hasName) found.add(`no name: ${name}`);
    if (![...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim())) continue;
    const backgrounds = [];
    for (let each = element; each; each = each.parentElement) backgrounds.unshift(getComputedStyle(each).backgroundColor);
    const pair = [luminance(...backgrounds), luminance(...backgrounds, getComputedStyle(element).color)];
    const contrast = (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
    if (contrast < 4.5) found.add(`contrast ${contrast.toFixed(1)}: ${name}`);
  }
  return [...found];
}
