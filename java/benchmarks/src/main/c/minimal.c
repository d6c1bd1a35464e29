/* The least that a JNI binding can do: it checks nothing, and guards against nothing. */
#include <infiniband/verbs.h>
#include <jni.h>

#define NATIVE(type, name, ...) \
  JNIEXPORT type JNICALL Java_io_ferroverbs_benchmarks_MinimalBinding_##name( \
      __attribute__((unused)) JNIEnv *env, __attribute__((unused)) jclass class, __VA_ARGS__)

static struct ibv_sge element = {.length = 8};
static struct ibv_send_wr request = {
    .sg_list = &element, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};

/* Fills in the addresses of a queue pair on the first device, its completion queue, a request and a buffer. */
NATIVE(void, open, jobject completion, jlongArray addresses) {
  struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
  struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
  struct ibv_qp *qp = ibv_create_qp(ibv_alloc_pd(context), &(struct ibv_qp_init_attr){.send_cq = cq});
  jlong found[] = {(jlong)qp, (jlong)cq, (jlong)&request, (jlong)(*env)->GetDirectBufferAddress(env, completion)};
  (*env)->SetLongArrayRegion(env, addresses, 0, 4, found);
}

NATIVE(jint, post, jlong qp, jlong list) {
  struct ibv_send_wr *refused;
  return ibv_post_send((struct ibv_qp *)qp, (struct ibv_send_wr *)list, &refused);
}

NATIVE(jint, poll, jlong cq, jint most, jlong into) { return ibv_poll_cq((struct ibv_cq *)cq, most, (struct ibv_wc *)into); }
