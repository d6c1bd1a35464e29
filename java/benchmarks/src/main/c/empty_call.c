/* The least that a call through JNI can cost. */
#include <jni.h>

JNIEXPORT jint JNICALL Java_io_ferroverbs_benchmarks_BindingCost_nothing(JNIEnv *env, jclass type, jlong handle,
                                                                         jlong address) {
  (void)env, (void)type, (void)handle, (void)address;
  return 0;
}
