/**
 * DiSNI's provider interface, on the public API of ferroverbs. Programs use DiSNI's own names and
 * never this package.
 *
 * <p>Each resource is a subclass of DiSNI's around one of ours. Its {@code close}, which in DiSNI
 * only bars further use, releases the resource too.
 */
package io.ferroverbs.disni;
