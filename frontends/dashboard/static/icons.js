// Line icons on a 20 x 20 grid.

const SVG = "http://www.w3.org/2000/svg";
const PATHS = {
  sessions: "M3 4h14v12H3zM6 8l2.5 2L6 12M10.5 12.5H14",
  nodes: "M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.1M6 14h.1",
  tunnels: "M3 7h13l-3-3M17 13H4l3 3",
  audit: "M5 3h10v14H5zM8 7h4M8 10h4M8 13h2",
  account: "M13 7a3 3 0 1 1-6 0 3 3 0 0 1 6 0M4 17c.5-3 3-4.5 6-4.5s5.5 1.5 6 4.5",
  plus: "M10 4v12M4 10h12",
  back: "M12 4l-6 6 6 6",
  bell: "M4 14h12l-1.5-2.5V8a4.5 4.5 0 0 0-9 0v3.5zM8.5 17h3",
  theme: "M16.5 12A7 7 0 0 1 8 3.5 7 7 0 1 0 16.5 12",
  lock: "M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3",
  fit: "M3 8V4h4M13 4h4v4M17 12v4h-4M7 16H3v-4",
  find: "M14 9A5 5 0 1 1 4 9a5 5 0 0 1 10 0M12.8 12.8L17 17",
  details: "M17 10a7 7 0 1 1-14 0 7 7 0 0 1 14 0M10 9.5v4M10 6.6v.1",
  stop: "M5 5l10 10M15 5L5 15",
  copy: "M7 7h10v10H7zM13 4V3H3v10h1",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
