// Confirmation dialogs, progress dialogs and toasts.

import { h, patchChildren } from "../lib/dom.js";
import { renderButton } from "./common.js";

const dialog = document.getElementById("dialog");
const toast = document.getElementById("toast");

// Cancel comes first and so has the focus: a repeated Enter does not confirm.
function showDialog(title, text, cancelLabel, confirmButton) {
  patchChildren(dialog, [
    h("h2", { id: "dialog-title" }, title),
    h("p", { id: "dialog-text" }, text),
    h("div.actions", renderButton(cancelLabel, () => dialog.close()), confirmButton),
  ], true);
  if (!dialog.open) dialog.showModal();
}

export function requestConfirmation(title, text, verb, style = "danger") {
  return new Promise((resolve) => {
    const resolveWith = (confirmed) => {
      dialog.onclose = null;
      dialog.close();
      resolve(confirmed);
    };
    showDialog(title, text, "Cancel", renderButton(verb, () => resolveWith(true), style));
    // The close event of the previous dialog may still be pending.
    dialog.onclose = () => dialog.open || resolveWith(false);
  });
}

// runWithProgress runs operation(reportProgress). reportProgress(text) returns false once the user has pressed Stop.
export async function runWithProgress(title, operation) {
  showDialog(title, "", "Stop");
  try {
    return await operation((text) => {
      if (dialog.open) showDialog(title, text, "Stop");
      return dialog.open;
    });
  } finally {
    dialog.close();
  }
}

let dismissTimer;

// An error stays until it is dismissed.
export function showToast(text, isError = false) {
  const dismiss = () => patchChildren(toast, null, true);
  patchChildren(toast, h("div.toast", { class: isError ? "error" : "success" }, h("span", text), renderButton("Dismiss", dismiss, "small")), true);
  clearTimeout(dismissTimer);
  if (!isError) dismissTimer = setTimeout(dismiss, 8000);
}
