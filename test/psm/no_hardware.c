/* The original PSM2 looks for its card even when only shared memory is wanted. The copy that tests
 * and benchmarks compare against is linked to call these instead. */

int __wrap_hfi_get_num_units(int wait);
int __wrap_sysfs_init(const char *path);

int __wrap_hfi_get_num_units(int wait)
{
    (void)wait;
    return 1;
}

int __wrap_sysfs_init(const char *path)
{
    (void)path;
    return 0;
}
