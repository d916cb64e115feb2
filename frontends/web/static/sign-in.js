// Exchanges the token in the link for a cookie and a key. The token leaves the address before anything else happens.

async function signIn() {
  const token = location.hash.slice(1);
  if (location.pathname !== "/sign-in" || !token) return;
  history.replaceState(null, "", "/sign-in");
  showProgress(true);
  try {
    const response = await fetch("/sign-in", { method: "POST", body: token });
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    sessionStorage.setItem("new-key", text); // handshake.js moves it to where no script can read it
    location.replace("/");
  } catch (error) {
    document.getElementById("refusal").textContent = error.message;
    showProgress(false);
  }
}

function showProgress(isSigningIn) {
  document.getElementById("signing-in").hidden = !isSigningIn;
  document.getElementById("signed-out").hidden = isSigningIn;
}

addEventListener("hashchange", signIn);
signIn();
