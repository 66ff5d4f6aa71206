// Light or dark: the system's choice, until the user makes one.

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
systemIsDark.addEventListener("change", applyTheme);

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("joinery.theme") ?? (systemIsDark.matches ? "dark" : "light");
}

export function switchTheme() {
  localStorage.setItem("joinery.theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
}
