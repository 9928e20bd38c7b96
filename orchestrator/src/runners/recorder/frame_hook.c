/* Reports each function's first entry in CPython 3.9 to 3.11, which lack `sys.monitoring`.
 *
 * This is a frame evaluation function, as in PEP 523. Unlike `sys.setprofile`, it sees every
 * thread, leaves profilers alone, and runs no Python code on later entries. `functions.py` loads it.
 * It includes none of Python's headers, so that one build serves all three versions. */

#define _GNU_SOURCE
#include <pthread.h>

typedef void *(*Evaluator)(void *thread, void **frame, int is_throwing);

extern void *_PyEval_EvalFrameDefault(void *thread, void **frame, int is_throwing);
extern Evaluator _PyInterpreterState_GetEvalFrameFunc(void *interpreter);
extern void _PyInterpreterState_SetEvalFrameFunc(void *interpreter, Evaluator evaluator);
extern void *PyInterpreterState_Get(void);
extern void *PyObject_CallFunctionObjArgs(void *callable, ...);
extern int PyObject_IsTrue(void *object);
extern void Py_IncRef(void *object);
extern void Py_DecRef(void *object);

/* In all three versions, the code object is the fifth word of a frame. */
#define CODE_WORD 4
#define SLOT_COUNT (1 << 16)
#define NEVER_AGAIN (~0UL)

/* A cache of the code objects that have been reported. Two that share a slot are reported again. */
static struct {
    void *code;
    unsigned long until_round;
} slots[SLOT_COUNT];

static unsigned long current_round;
static void *on_entry;
static __thread int is_reporting;
static __thread char *stack_end;
static __thread char *stack_middle;
static void (*on_removal)(void);

/* Returns 0 if `on_entry` raised, as it does when a signal's handler raises. */
static int report(void *code) {
    unsigned long slot = ((unsigned long)code >> 4) * 0x9E3779B97F4A7C15UL >> 48;
    if (slots[slot].code == code && slots[slot].until_round >= current_round) {
        return 1;
    }
    is_reporting = 1;
    void *is_of_project = PyObject_CallFunctionObjArgs(on_entry, code, (void *)0);
    is_reporting = 0;
    if (!is_of_project) {
        return 0;
    }
    /* The reference keeps a new code object from getting the same address. */
    void *evicted = slots[slot].code;
    Py_IncRef(code);
    slots[slot].code = code;
    slots[slot].until_round = PyObject_IsTrue(is_of_project) ? current_round : NEVER_AGAIN;
    Py_DecRef(evicted);
    Py_DecRef(is_of_project);
    return 1;
}

/* Under a hook, each call in 3.11 takes room on the C stack, which grows downwards. */
static int has_used_half_of_stack(void) {
    if (!stack_middle) {
        pthread_attr_t attributes;
        void *end = 0;
        size_t size = 2;
        if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
            pthread_attr_getstack(&attributes, &end, &size);
            pthread_attr_destroy(&attributes);
        }
        stack_end = end;
        stack_middle = stack_end + size / 2;
    }
    char *here = __builtin_frame_address(0);
    return stack_end < here && here < stack_middle;
}

static void *evaluate(void *thread, void **frame, int is_throwing) {
    if (!is_reporting && !is_throwing && !report(frame[CODE_WORD])) {
        return 0;
    }
    if (!is_throwing && has_used_half_of_stack()) {
        _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(), _PyEval_EvalFrameDefault);
        on_removal();
    }
    return _PyEval_EvalFrameDefault(thread, frame, is_throwing);
}

/* `callback(code)` returns whether the code is to be reported again in later rounds. */
void install(void *callback, void (*removal_callback)(void)) {
    Py_IncRef(callback);
    on_entry = callback;
    on_removal = removal_callback;
    _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(), evaluate);
}

/* Returns 0 if the hook has been removed, or replaced by another. */
int begin_round(void) {
    current_round++;
    return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) == evaluate;
}
