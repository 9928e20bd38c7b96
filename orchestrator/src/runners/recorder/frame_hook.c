/* Reports each function's first entry in CPython 3.9 to 3.11, which lack `sys.monitoring`.
 *
 * This is a frame evaluation function, as in PEP 523. Unlike `sys.setprofile`, it sees every
 * thread, leaves profilers alone, and runs no Python code on later entries. `functions.py` loads it.
 * It includes no header, so that one build serves all three versions. */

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
/* Under a hook, calls in 3.11 take room on the C stack. A deeper recursion could overflow it. */
#define MAX_DEPTH 3000
#define NEVER_AGAIN (~0UL)

/* A cache of the code objects that have been reported. Two that share a slot are reported again. */
static struct {
    void *code;
    unsigned long until_round;
} slots[SLOT_COUNT];

static unsigned long current_round;
static void *on_entry;
static __thread int is_reporting;
static __thread int depth;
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

static void *evaluate(void *thread, void **frame, int is_throwing) {
    if (!is_reporting && !is_throwing && !report(frame[CODE_WORD])) {
        return 0;
    }
    if (++depth > MAX_DEPTH) {
        _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(), _PyEval_EvalFrameDefault);
    }
    if (depth > MAX_DEPTH && on_removal && !is_throwing) {
        void (*notify)(void) = on_removal;
        on_removal = 0;
        notify();
    }
    void *result = _PyEval_EvalFrameDefault(thread, frame, is_throwing);
    depth--;
    return result;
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
