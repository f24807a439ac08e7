/* Comes before each watched file: threads of the model share the one real thread. */
void *model_thread_pointer(void);
#define __builtin_thread_pointer model_thread_pointer
