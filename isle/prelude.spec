;; The arithmetic that specifications are written in. docs/specifications.md has the language.

(model i64 (fresh 64))
(model bool (fresh 1))
(model Unit 0)
(enum Type I8 I16 I32 I64 I128 F16 F32 F64 F128
           I8X2 I8X4 I8X8 I8X16 I8X32 I16X2 I16X4 I16X8 I16X16 I32X2 I32X4 I32X8 I64X2 I64X4
           F16X2 F16X4 F16X8 F32X2 F32X4 F32X8 F64X2 F64X4)

;; Zero stands for no trap.
(model TrapCode (fresh 8))
(def (no_trap) (low 8 0))
(def ($INTEGER_OVERFLOW) (low 8 1))
(def ($INTEGER_DIVISION_BY_ZERO) (low 8 2))
(def ($BAD_CONVERSION_TO_INTEGER) (low 8 3))
(def (trap_when condition code) (if condition code (no_trap)))

(def (!= a b) (not (= a b)))
(def (ule a b) (not (ult b a)))
(def (sle a b) (not (slt b a)))
(def (implies a b) (or (not a) b))

;;;; Types ;;;;

(def (is_float ty) (match ty (F32 F64 true) (_ false)))
(def (is_int ty) (match ty (I8 I16 I32 I64 true) (_ false)))
(def (is_integer ty) (match ty (I8 I16 I32 I64 I128 true) (_ false)))
(def (is_inert ty) (match ty (F16 F128 true) (_ false)))
(def (is_int_vector ty)
  (match ty
    (I8X2 I8X4 I8X8 I8X16 I8X32 I16X2 I16X4 I16X8 I16X16 I32X2 I32X4 I32X8 I64X2 I64X4 true)
    (_ false)))
(def (is_float_vector ty) (match ty (F16X2 F16X4 F16X8 F32X2 F32X4 F32X8 F64X2 F64X4 true) (_ false)))
(def (is_vector ty) (match ty (I8 I16 I32 I64 I128 F16 F32 F64 F128 false) (_ true)))
(def (is_double ty) (match ty (I8X32 I16X16 I32X8 I64X4 F32X8 F64X4 true) (_ false)))
(def (has_ints ty) (or (is_integer ty) (is_int_vector ty)))
(def (has_floats ty) (or (is_float ty) (is_float_vector ty)))
(def (is_narrow ty) (match ty (I8 I16 true) (_ false)))
(def (is_wide ty) (match ty (I32 I64 true) (_ false)))
(def (is_narrower a b) (ult (width a) (width b)))

;;;; Bits ;;;;

(def (half x) (/ (width x) 2))
(def (lower_half x) (low (half x) x))
(def (upper_half x) (slice (half x) (half x) x))
(def (top x) (slice (- (width x) 1) 1 x))
(def (top_only size) (shl (low size 1) (- (width size) 1)))
(def (is_power_of_two x) (and (!= x 0) (= (& x (- x 1)) 0)))

;; Under `None` the added bits are arbitrary.
(def (extend ext size x)
  (match ext
    (Zero (zext size x))
    (Sign (sext size x))
    (None (if (ult (width x) (width size)) (concat (fresh (- (width size) (width x))) x) (low size x)))))

(def (chosen_bits mask x y) (| (& mask x) (& (not mask) y)))

;; The low n bits of x, extended to its width. The 64-bit number n is from 1 to that width.
(def (extend_low ext n x)
  (if (is_known n)
      (extend ext (width x) (low n x))
      (let ((kept (lshr (low (width x) -1) (count_for x (- 0 n))))
            (sign (& x (^ kept (lshr kept 1)))))
        (if (and (= ext Sign) (!= sign 0)) (| x (not kept)) (& x kept)))))

;; A count, modulo the width of what it shifts.
(def (count_for x count) (& (zext (width x) count) (- (width x) 1)))
(def (rotate_right x count)
  (| (lshr x (count_for x count)) (shl x (count_for x (- 0 count)))))

(def (reverse unit x)
  (if (= (width x) unit) x (concat (reverse unit (lower_half x)) (reverse unit (upper_half x)))))

;; A count has 8 bits.
(def (zeros_above x)
  (if (= (width x) 1)
      (zext 8 (not x))
      (if (= (upper_half x) 0)
          (| (& (zeros_above (lower_half x)) (- (half x) 1))
             (if (= (lower_half x) 0) (low 8 (width x)) (low 8 (half x))))
          (zeros_above (upper_half x)))))
(def (zeros_below x) (zeros_above (reverse 1 x)))
(def (ones_in x) (add_bytes (count_bytes x)))
(def (count_bytes x)
  (if (= (width x) 8)
      (ones_in_field x)
      (concat (count_bytes (upper_half x)) (count_bytes (lower_half x)))))
(def (add_bytes x) (if (= (width x) 8) x (+ (add_bytes (upper_half x)) (add_bytes (lower_half x)))))
(def (ones_in_field x)
  (if (= (width x) 1)
      x
      (+ (zext (width x) (ones_in_field (lower_half x)))
         (zext (width x) (ones_in_field (upper_half x))))))
(def (signs_above x) (- (zeros_above (if (top x) (not x) x)) 1))

;;;; True results, in enough bits to hold them ;;;;

(def (roomy ext x) (extend ext (+ (width x) 2) x))
(def (true_sum ext x y carry) (+ (+ (roomy ext x) (roomy ext y)) (zext (+ (width x) 2) carry)))
(def (true_difference ext x y borrow)
  (- (- (roomy ext x) (roomy ext y)) (zext (+ (width x) 2) borrow)))
(def (true_product ext x y) (* (extend ext 128 x) (extend ext 128 y)))
(def (exceeds ext size result) (!= result (extend ext (width result) (low size result))))

(def (high_half ext x y) (slice (width x) (width x) (true_product ext x y)))

;; Rounded toward zero. It means nothing if y is zero.
(def (quotient ext x y)
  (low (width x)
       (match ext (Zero (udiv (zext 128 x) (zext 128 y))) (Sign (sdiv (sext 128 x) (sext 128 y))))))
(def (remainder ext x y) (- x (* (quotient ext x y) y)))
(def (quotient_overflows x y) (and (= x (top_only (width x))) (= y -1)))

(def (compares cc x y)
  (match cc
    (Equal (= x y)) (NotEqual (!= x y))
    (SignedLessThan (slt x y)) (SignedLessThanOrEqual (sle x y))
    (SignedGreaterThan (slt y x)) (SignedGreaterThanOrEqual (sle y x))
    (UnsignedLessThan (ult x y)) (UnsignedLessThanOrEqual (ule x y))
    (UnsignedGreaterThan (ult y x)) (UnsignedGreaterThanOrEqual (ule y x))))

;;;; Floats, by their bits ;;;;
;;
;; Every NaN that arithmetic gives is the one below, since CLIF leaves its sign and payload open.

(def (by_precision x half single double) (if (= (width x) 16) half (if (= (width x) 32) single double)))
(def (nan x) (low (width x) (by_precision x 0x7e00 0x7fc00000 0x7ff8000000000000)))
(def (fraction_bits x) (by_precision x 10 23 52))
(def (bias x) (by_precision x 15 127 1023))
(def (negated x) (^ x (top_only (width x))))
(def (with_sign sign x) (concat sign (low (- (width x) 1) x)))
(def (magnitude x) (with_sign false x))
(def (is_nan x) (ult (& (nan x) (shl (nan x) 1)) (magnitude x)))
(def (unordered x y) (or (is_nan x) (is_nan y)))

;; An integer in the same order as the float. Both zeros are 0.
(def (rank x) (if (top x) (- 0 (magnitude x)) x))
(def (float_less x y) (and (not (unordered x y)) (slt (rank x) (rank y))))
(def (float_equal x y) (and (not (unordered x y)) (= (rank x) (rank y))))

(def (float_compares cc x y)
  (let ((less (float_less x y)) (same (float_equal x y)) (greater (float_less y x))
        (neither (unordered x y)))
    (match cc
      (Ordered (not neither)) (Unordered neither) (Equal same) (NotEqual (not same))
      (OrderedNotEqual (or less greater)) (UnorderedOrEqual (or neither same))
      (LessThan less) (LessThanOrEqual (or less same))
      (GreaterThan greater) (GreaterThanOrEqual (or greater same))
      (UnorderedOrLessThan (or neither less)) (UnorderedOrLessThanOrEqual (or neither less same))
      (UnorderedOrGreaterThan (or neither greater))
      (UnorderedOrGreaterThanOrEqual (or neither greater same)))))

(def (float_min x y)
  (if (unordered x y) (nan x) (if (float_equal x y) (| x y) (if (float_less x y) x y))))
(def (float_max x y)
  (if (unordered x y) (nan x) (if (float_equal x y) (& x y) (if (float_less x y) y x))))

(def (float_sub x y) (fp_add (width x) x (negated y)))

;; Neither the order of the factors matters, nor which has the sign, so both are fixed here.
(def (float_fma x y z)
  (let ((a (magnitude x)) (b (magnitude y)))
    (fp_fma (width x) (with_sign (^ (top x) (top y)) (if (ult a b) a b)) (if (ult a b) b a) z)))

(def (int_to_float ext size x)
  (if (= (width x) 128)
      (match ext (Zero (fp_from_unsigned size x)) (Sign (fp_from_signed size x)))
      (fp_from_signed size (extend ext 65 x))))

;; The integer part, in 66 bits. A magnitude of 2^64 or more counts as 2^64.
(def (integer_part x)
  (let ((exponent (- (zext 12 (lshr (magnitude x) (fraction_bits x))) (bias x)))
        (digits (concat true (concat (low (fraction_bits x) x) (low (- 63 (fraction_bits x)) 0))))
        (size (if (slt 63 exponent)
                  (shl (low 66 1) 64)
                  (zext 66 (if (slt exponent 0) 0 (lshr digits (count_for digits (not exponent))))))))
    (if (top x) (- 0 size) size)))

(def (least_of ext size) (match ext (Zero (low size 0)) (Sign (top_only size))))
(def (saturated ext size x)
  (if (is_nan x)
      (low size 0)
      (if (exceeds ext size (integer_part x))
          (if (top x) (least_of ext size) (not (least_of ext size)))
          (low size (integer_part x)))))
