#include "base/symbols.h"

#include "base/cancel.h"
#include "base/error.h"
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static bool load(const struct library *library)
{
    int mode = RTLD_NOW | (library->global ? RTLD_GLOBAL : RTLD_LOCAL);
    void *handle = dlopen(library->file, mode);
    if (!handle && library->older_file)
        handle = dlopen(library->older_file, mode);
    if (!handle)
        return fail(false, "%s", dlerror());
    for (const struct symbol *symbol = library->symbols; symbol->name; symbol++) {
        void *address = dlsym(handle, symbol->name);
        if (!address)
            return fail(false, "%s is too old: it lacks %s", library->file, symbol->name);
        memcpy(symbol->pointer, &address, sizeof address);
    }
    return true;
}

bool library_load(struct library *library)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int cancel = cancel_off();
    pthread_mutex_lock(&mutex);
    bool loaded = library->loaded = library->loaded || load(library);
    pthread_mutex_unlock(&mutex);
    cancel_restore(cancel);
    return loaded;
}
