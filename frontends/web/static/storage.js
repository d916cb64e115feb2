// What the browser keeps for this origin in IndexedDB: the device's key, the outbox, and the images of drafts.

const opening = indexedDB.open("inspan");
opening.onupgradeneeded = () => {
  for (const name of ["keys", "outbox", "images"]) opening.result.createObjectStore(name);
};
const database = new Promise((resolve, reject) => {
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

async function run(name, mode, operation) {
  const transaction = (await database).transaction(name, mode);
  const request = operation(transaction.objectStore(name));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export function table(name) {
  return {
    get: (key) => run(name, "readonly", (store) => store.get(key)),
    all: () => run(name, "readonly", (store) => store.getAll()),
    put: (key, value) => run(name, "readwrite", (store) => store.put(value, key)),
    delete: (key) => run(name, "readwrite", (store) => store.delete(key)),
  };
}
