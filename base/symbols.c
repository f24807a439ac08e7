#include "base/symbols.h"

#include "base/error.h"
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static bool load(const struct library *library)
{
    void *handle = dlopen(library->file, RTLD_NOW);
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
    pthread_mutex_lock(&mutex);
    bool loaded = library->loaded = library->loaded || load(library);
    pthread_mutex_unlock(&mutex);
    return loaded;
}
